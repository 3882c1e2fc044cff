#include "transport/client/spill_files.h"

#include <fcntl.h>

#include <algorithm>

namespace farheap {

class SpillFiles::FileChannel final : public Channel {
 public:
  explicit FileChannel(SpillFiles& files) : files_(files) {}
  ~FileChannel() override {
    const std::lock_guard lock(files_.mutex_);
    for (Queue& queue : files_.queues_) queue.taken = queue.done = queue.posted;
  }

  ChannelLimits limits() const override {
    return {.max_in_flight = kMaxOperations, .max_segments = kMaxSegments, .max_instruction_bytes = kMiB};
  }
  const ChannelCounters& counters() const override { return counters_; }
  Result<BufferKey> register_buffer(std::span<std::byte> /*buffer*/) override {
    return BufferKey::kUnregistered;
  }
  void promote(std::uint64_t /*tag*/) override {}
  int descriptor() const override { return -1; }
  bool broken() const override { return false; }

  std::size_t post(std::span<const Instruction> batch) override {
    std::unique_lock lock(files_.mutex_);
    std::size_t accepted = 0;
    while (accepted < batch.size() && accept(batch[accepted])) ++accepted;
    const bool waiting =
        std::ranges::any_of(files_.queues_, [](const Queue& at) { return at.done != at.posted; });
    lock.unlock();
    if (waiting) files_.mailbox_.wake_control();
    return accepted;
  }

  std::size_t poll(std::span<Completion> completions) override {
    const std::lock_guard lock(files_.mutex_);
    std::size_t count = 0;
    for (Queue& queue : files_.queues_) {
      while (count < completions.size() && queue.taken != queue.done) {
        completions[count++] = queue.at(queue.taken++).completion;
      }
    }
    return count;
  }

  bool arm() override {
    const std::lock_guard lock(files_.mutex_);
    return std::ranges::all_of(files_.queues_, [](const Queue& queue) { return queue.taken == queue.done; });
  }

 private:
  bool accept(const Instruction& instruction) {
    Queue& queue = files_.queues_[instruction.mark == Mark::kUrgent ? 0 : 1];
    if (queue.posted - queue.taken == kMaxOperations) return false;
    const auto file = std::ranges::lower_bound(files_.files_, instruction.area.id, {}, &File::id);
    CHECK(file != files_.files_.end() && file->id == instruction.area.id);
    Operation& operation = queue.at(queue.posted);
    operation = {.completion = {.tag = instruction.tag},
                 .writes = instruction.opcode == Opcode::kWrite,
                 .descriptor = file->descriptor.get(),
                 .offset = static_cast<off_t>(instruction.offset)};
    for (const Segment& segment : instruction.segments) {
      operation.segments[operation.count++] = {segment.data, segment.bytes};
    }
    if (!operation.writes && queue.done == queue.posted && perform(operation, RWF_NOWAIT)) ++queue.done;
    ++queue.posted;
    return true;
  }

  SpillFiles& files_;
  ChannelCounters counters_;
};

void SpillFiles::add(std::uint64_t id, Descriptor descriptor) {
  const std::lock_guard lock(mutex_);
  files_.push_back({id, std::move(descriptor)});
}

void SpillFiles::remove(std::uint64_t id) {
  Descriptor closed_without_the_lock;
  const std::lock_guard lock(mutex_);
  const auto file = std::ranges::find(files_, id, &File::id);
  if (file == files_.end()) return;
  closed_without_the_lock = std::move(file->descriptor);
  files_.erase(file);
}

std::unique_ptr<Channel> SpillFiles::open_channel() { return std::make_unique<FileChannel>(*this); }

bool SpillFiles::perform(Operation operation, int flags) {
  const off_t start = operation.offset;
  std::span<iovec> rest = std::span(operation.segments).first(operation.count);
  while (!rest.empty()) {
    const auto transfer = operation.writes ? ::pwritev2 : ::preadv2;
    const ssize_t moved = transfer(operation.descriptor, rest.data(), rest.size(), operation.offset, flags);
    if (moved <= 0) return false;
    operation.offset += moved;
    for (auto left = static_cast<std::size_t>(moved); left > 0;) {
      const std::size_t part = std::min(left, rest.front().iov_len);
      rest.front() = {static_cast<std::byte*>(rest.front().iov_base) + part, rest.front().iov_len - part};
      left -= part;
      if (rest.front().iov_len == 0) rest = rest.subspan(1);
    }
  }
  // The page cache counts against this host and cgroup, and only clean pages are cheap to reclaim.
  if (operation.writes) {
    ::sync_file_range(operation.descriptor, start, operation.offset - start, SYNC_FILE_RANGE_WRITE);
  }
  return true;
}

void SpillFiles::run() {
  // A bounded share, so that the nodes get their turn.
  for (std::uint32_t turn = 0; turn < kMaxOperations; ++turn) {
    std::unique_lock lock(mutex_);
    auto* const queue = std::ranges::find_if(queues_, [](const Queue& at) { return at.done != at.posted; });
    if (queue == queues_.end()) return;
    Operation& operation = queue->at(queue->done);
    lock.unlock();
    if (!perform(operation, 0)) operation.completion.error = Error::kSystem;
    lock.lock();
    ++queue->done;
    lock.unlock();
    mailbox_.wake_pager();
  }
  mailbox_.wake_control();
}

}  // namespace farheap

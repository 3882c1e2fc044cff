#include "transport/channels/disk/disk_channel.h"

#include <algorithm>
#include <array>
#include <condition_variable>
#include <deque>

#include "transport/os/poller.h"
#include "transport/os/thread.h"

namespace farheap {
namespace {

constexpr std::uint32_t kMaxOperations = 32;  // In each lane.
constexpr std::uint32_t kMaxOperationPages = 64;
constexpr std::size_t kStackBytes = 64 * kKiB;

struct LaneShape {
  std::size_t workers = 0;
  std::size_t pages_at_once = 0;
};
// Each lane has its own workers, so that a fault never waits for one that is busy with a batch.
constexpr std::array<LaneShape, 2> kShapes = {
    {{.workers = 4, .pages_at_once = 4}, {.workers = 3, .pages_at_once = kMaxOperationPages}}};

struct Operation {
  Completion completion;
  Opcode opcode = Opcode::kRead;
  bool done = false;
  RemoteArea area;
  std::uint64_t first_page = 0;
  std::size_t pages = 0;
  std::array<std::byte*, kMaxOperationPages> frames{};

  bool conflicts_with(const Operation& other) const {
    return (opcode == Opcode::kWrite || other.opcode == Opcode::kWrite) && area.id == other.area.id &&
           first_page < other.first_page + other.pages && other.first_page < first_page + pages;
  }
};

// Operations from `head` to `started` are with a worker or done, and from there to `tail` wait for one.
struct Lane {
  std::array<Operation, kMaxOperations> operations;
  std::uint32_t head = 0;
  std::uint32_t started = 0;
  std::uint32_t tail = 0;
  std::condition_variable has_work;

  Operation& at(std::uint32_t position) { return operations[position % kMaxOperations]; }
  bool has_completion() { return head != started && at(head).done; }

  // Operations run side by side unless their order could be seen.
  bool can_start() {
    if (started == tail) return false;
    for (std::uint32_t position = head; position != started; ++position) {
      if (!at(position).done && at(position).conflicts_with(at(started))) return false;
    }
    return true;
  }
};

class DiskChannel final : public Channel {
 public:
  DiskChannel(DiskFile& file, Wakeup wakeup) : file_(file), wakeup_(std::move(wakeup)) {}
  ~DiskChannel() override;
  Status start();

  ChannelLimits limits() const override {
    return {.max_in_flight = kMaxOperations,
            .max_segments = kMaxOperationPages,
            .max_instruction_bytes = kMaxOperationPages * kPageBytes};
  }
  const ChannelCounters& counters() const override { return counters_; }
  Result<BufferKey> register_buffer(std::span<std::byte> /*buffer*/) override {
    return BufferKey::kUnregistered;
  }
  std::size_t post(std::span<const Instruction> batch) override;
  void promote(std::uint64_t /*tag*/) override {}
  std::size_t poll(std::span<Completion> completions) override;
  bool arm() override;
  int descriptor() const override { return wakeup_.descriptor(); }
  bool broken() const override { return false; }

 private:
  struct Worker {
    Mapping buffer;
    Thread thread;
  };

  bool accept(const Instruction& instruction);
  void work(Lane& lane, std::span<std::byte> buffer);
  bool perform(const Operation& operation, std::span<std::byte> buffer);

  DiskFile& file_;
  Wakeup wakeup_;
  ChannelCounters counters_;

  std::mutex mutex_;           // For what follows. It is never held while waiting for the disk.
  std::array<Lane, 2> lanes_;  // Urgent, then the rest.
  bool armed_ = false;
  bool signalled_ = false;
  bool stopping_ = false;

  std::deque<Worker> workers_;  // Last, so that they are joined first.
};

Status DiskChannel::start() {
  for (std::size_t index = 0; index < lanes_.size(); ++index) {
    for (std::size_t count = 0; count < kShapes[index].workers; ++count) {
      Result<Mapping> buffer = Mapping::anonymous((kShapes[index].pages_at_once + 1) * kPageBytes);
      if (!buffer.ok()) return buffer.status();
      Worker& worker = workers_.emplace_back();
      worker.buffer = std::move(*buffer);
      const auto body = [this, index, &worker] { work(lanes_[index], worker.buffer.bytes()); };
      if (Status started = worker.thread.start("farheap-disk", kStackBytes, body); !started.ok())
        return started;
    }
  }
  return {};
}

DiskChannel::~DiskChannel() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  for (Lane& lane : lanes_) lane.has_work.notify_all();
}

std::size_t DiskChannel::post(std::span<const Instruction> batch) {
  std::unique_lock lock(mutex_);
  std::size_t accepted = 0;
  while (accepted < batch.size() && accept(batch[accepted])) ++accepted;
  const std::array<bool, 2> ready = {lanes_[0].can_start(), lanes_[1].can_start()};
  lock.unlock();
  for (std::size_t index = 0; index < lanes_.size(); ++index) {
    if (ready[index]) lanes_[index].has_work.notify_one();
  }
  return accepted;
}

bool DiskChannel::accept(const Instruction& instruction) {
  Lane& lane = lanes_[instruction.mark == Mark::kUrgent ? 0 : 1];
  if (lane.tail - lane.head == kMaxOperations) return false;
  CHECK(instruction.opcode == Opcode::kRead || instruction.opcode == Opcode::kWrite);
  Operation& operation = lane.at(lane.tail++);
  operation = {.completion = {.tag = instruction.tag},
               .opcode = instruction.opcode,
               .area = instruction.area,
               .first_page = instruction.offset / kPageBytes};
  for (const Segment& segment : instruction.segments) {
    CHECK(segment.bytes % kPageBytes == 0 &&
          operation.pages + segment.bytes / kPageBytes <= kMaxOperationPages);
    for (std::size_t at = 0; at < segment.bytes; at += kPageBytes)
      operation.frames[operation.pages++] = segment.data + at;
  }
  CHECK(instruction.offset + operation.pages * kPageBytes <= instruction.area.bytes);
  return true;
}

std::size_t DiskChannel::poll(std::span<Completion> completions) {
  const std::lock_guard lock(mutex_);
  armed_ = false;
  if (std::exchange(signalled_, false)) wakeup_.clear();
  std::size_t count = 0;
  for (Lane& lane : lanes_) {
    while (count < completions.size() && lane.has_completion())
      completions[count++] = lane.at(lane.head++).completion;
  }
  return count;
}

bool DiskChannel::arm() {
  const std::lock_guard lock(mutex_);
  armed_ = std::ranges::none_of(lanes_, &Lane::has_completion);
  return armed_;
}

void DiskChannel::work(Lane& lane, std::span<std::byte> buffer) {
  std::unique_lock lock(mutex_);
  for (;;) {
    lane.has_work.wait(lock, [&] { return stopping_ || lane.can_start(); });
    if (stopping_) return;
    Operation& operation = lane.at(lane.started++);
    if (lane.can_start()) lane.has_work.notify_one();
    lock.unlock();
    const bool performed = perform(operation, buffer);
    lock.lock();
    operation.completion.error = performed ? Error::kNone : Error::kSystem;
    operation.done = true;
    if (lane.has_completion() && std::exchange(armed_, false)) {
      signalled_ = true;
      wakeup_.signal();
    }
  }
}

bool DiskChannel::perform(const Operation& operation, std::span<std::byte> buffer) {
  const auto move = operation.opcode == Opcode::kWrite ? &DiskFile::write : &DiskFile::read;
  const std::size_t at_once = buffer.size() / kPageBytes - 1;
  for (std::size_t done = 0; done < operation.pages; done += at_once) {
    const auto frames = std::span(operation.frames).subspan(done, std::min(at_once, operation.pages - done));
    if (!(file_.*move)(operation.area, operation.first_page + done, frames, buffer.data())) return false;
  }
  return true;
}

}  // namespace

Result<std::unique_ptr<Channel>> make_disk_channel(DiskFile& file) {
  Result<Wakeup> wakeup = Wakeup::create();
  if (!wakeup.ok()) return wakeup.status();
  auto channel = std::make_unique<DiskChannel>(file, std::move(*wakeup));
  if (Status started = channel->start(); !started.ok()) return started;
  return std::unique_ptr<Channel>(std::move(channel));
}

}  // namespace farheap

#include "transport/channels/shm/shm_channel.h"

#include <algorithm>
#include <cerrno>
#include <climits>

#include "core/channel/instruction.h"
#include "transport/channels/shm/shared_words.h"
#include "transport/os/io_queue.h"

namespace farheap {
namespace {

constexpr ChannelLimits kLimits{.max_in_flight = kMaxInFlight,
                                .max_segments = kMaxSegments,
                                .max_instruction_bytes = kMaxInstructionBytes};
constexpr std::size_t kWindowBytes = 256 * kKiB;

// The completions of one lane that `poll` has yet to return.
class Finished {
 public:
  bool full() const { return end_ - begin_ == kMaxInFlight; }
  bool empty() const { return end_ == begin_; }
  Completion& push(std::uint64_t tag) { return ring_[end_++ % kMaxInFlight] = {.tag = tag}; }

  std::size_t take(std::span<Completion> into) {
    const std::size_t count = std::min(into.size(), end_ - begin_);
    for (Completion& completion : into.first(count)) completion = ring_[begin_++ % kMaxInFlight];
    return count;
  }

 private:
  std::array<Completion, kMaxInFlight> ring_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

void execute_at(std::byte* target, const Instruction& instruction) {
  if (is_atomic(instruction.opcode)) {
    const std::uint64_t old =
        apply_atomic(target, instruction.opcode, instruction.operand, instruction.expected);
    std::memcpy(instruction.segments.front().data, &old, sizeof old);
    return;
  }
  // Keeps a lane's order as other processes see it: a read must not pass the write before it.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  for (const Segment& segment : instruction.segments) {
    if (instruction.opcode == Opcode::kRead) {
      read_shared(target, {segment.data, segment.bytes});
    } else {
      write_shared(target, {segment.data, segment.bytes});
    }
    target += segment.bytes;
  }
}

// Reads or writes that cover one range of one file, gathered for a single system call.
class Run {
 public:
  bool empty() const { return member_count_ == 0; }

  bool continues_with(const Instruction& instruction, int file, std::uint64_t position) const {
    return opcode_ == instruction.opcode && file_ == file && end_ == position &&
           memory_.has_room(instruction.segments.size());
  }

  void add(const Instruction& instruction, int file, std::uint64_t position, Completion& completion) {
    opcode_ = instruction.opcode;
    file_ = file;
    end_ = position + total_bytes(instruction);
    for (const Segment& segment : instruction.segments) memory_.push(segment.data, segment.bytes);
    members_[member_count_++] = &completion;
  }

  void execute() {
    while (!memory_.empty() && move_some()) {
    }
    const Error error = memory_.empty() ? Error::kNone : Error::kSystem;
    for (Completion* member : std::span{members_}.first(member_count_)) member->error = error;
    member_count_ = 0;
    memory_.clear();
  }

 private:
  bool move_some() {
    const std::uint64_t position = end_ - (memory_.pushed_bytes() - memory_.moved_bytes());
    const std::span<const iovec> pieces = memory_.pieces();
    const auto transfer = opcode_ == Opcode::kRead ? ::preadv : ::pwritev;
    const ssize_t moved =
        transfer(file_, pieces.data(), static_cast<int>(pieces.size()), static_cast<off_t>(position));
    if (moved > 0) memory_.consume(moved);
    if (moved < 0 && errno == EFBIG) return write_through_window(position);
    return moved > 0 || (moved < 0 && errno == EINTR);
  }

  // `ulimit -f` refuses writes past an offset even in a memory file, but does not govern mappings.
  bool write_through_window(std::uint64_t position) {
    const std::uint64_t start = round_down(position, kPageBytes);
    const Mapping window = Mapping::of_file(file_, start, std::min(end_ - start, kWindowBytes), true);
    if (!window.valid()) return false;
    for (std::span<std::byte> room = window.bytes().subspan(position - start); !room.empty();) {
      const iovec piece = memory_.pieces().front();
      const std::size_t bytes = std::min(piece.iov_len, room.size());
      std::memcpy(room.data(), piece.iov_base, bytes);
      memory_.consume(bytes);
      room = room.subspan(bytes);
    }
    return true;
  }

  Opcode opcode_ = Opcode::kRead;
  int file_ = -1;
  std::uint64_t end_ = 0;
  IoQueue memory_{IOV_MAX};
  std::array<Completion*, 2 * kMaxInFlight> members_{};
  std::size_t member_count_ = 0;
};

class ShmChannel final : public Channel {
 public:
  explicit ShmChannel(std::shared_ptr<const SharedAreas> areas) : areas_(std::move(areas)) {}

  ChannelLimits limits() const override { return kLimits; }
  const ChannelCounters& counters() const override { return counters_; }
  Result<BufferKey> register_buffer(std::span<std::byte> /*buffer*/) override {
    return BufferKey::kUnregistered;
  }

  std::size_t post(std::span<const Instruction> batch) override {
    std::size_t accepted = 0;
    for (const Instruction& instruction : batch) {
      Finished& lane = instruction.mark == Mark::kUrgent ? urgent_ : bulk_;
      if (lane.full()) break;
      Completion& completion = lane.push(instruction.tag);
      completion.error = start(instruction, completion);
      ++accepted;
    }
    finish_run();
    counters_.instructions += accepted;
    return accepted;
  }

  void promote(std::uint64_t /*tag*/) override {}

  std::size_t poll(std::span<Completion> completions) override {
    std::size_t count = urgent_.take(completions);
    count += bulk_.take(completions.subspan(count));
    if (count > 0) ++counters_.notifications;
    return count;
  }

  bool arm() override { return urgent_.empty() && bulk_.empty(); }
  int descriptor() const override { return -1; }
  bool broken() const override { return false; }

 private:
  Error start(const Instruction& instruction, Completion& completion) {
    if (const Error error = check_instruction(instruction, kLimits); error != Error::kNone) return error;
    const SharedAreas::Place* const place = areas_->find(instruction.area);
    if (place == nullptr) return Error::kDenied;
    const std::uint64_t bytes = total_bytes(instruction);
    const Error error = check_access(place->area, instruction.opcode, instruction.offset, bytes);
    if (error != Error::kNone) return error;
    if (instruction.opcode == Opcode::kRead) counters_.bytes_read += bytes;
    if (instruction.opcode == Opcode::kWrite) counters_.bytes_written += bytes;

    const std::uint64_t position = place->area.address + instruction.offset;
    if (!run_.continues_with(instruction, place->file, position)) finish_run();
    if (place->mapping.valid()) {
      ++counters_.work_requests;
      execute_at(place->mapping.data() + instruction.offset, instruction);
    } else if (is_atomic(instruction.opcode)) {
      ++counters_.work_requests;
      const Mapping page = Mapping::of_file(place->file, round_down(position, kPageBytes), kPageBytes, true);
      if (!page.valid()) return Error::kSystem;
      execute_at(page.data() + position % kPageBytes, instruction);
    } else {
      if (run_.empty() && instruction.opcode == Opcode::kWrite) ++counters_.write_doorbells;
      run_.add(instruction, place->file, position, completion);
    }
    return Error::kNone;
  }

  void finish_run() {
    if (run_.empty()) return;
    ++counters_.work_requests;
    ++counters_.doorbells;
    run_.execute();
  }

  std::shared_ptr<const SharedAreas> areas_;
  ChannelCounters counters_;
  Finished urgent_;
  Finished bulk_;
  Run run_;
};

}  // namespace

std::unique_ptr<Channel> make_shm_channel(std::shared_ptr<const SharedAreas> areas) {
  return std::make_unique<ShmChannel>(std::move(areas));
}

}  // namespace farheap

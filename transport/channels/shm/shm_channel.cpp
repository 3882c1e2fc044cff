#include "transport/channels/shm/shm_channel.h"

#include <algorithm>

#include "core/channel/instruction.h"
#include "transport/channels/shm/file_runs.h"
#include "transport/channels/shm/shared_words.h"

namespace farheap {
namespace {

constexpr ChannelLimits kLimits{.max_in_flight = kMaxInFlight,
                                .max_segments = kMaxSegments,
                                .max_instruction_bytes = kMaxInstructionBytes};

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
    runs_.execute();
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
    if (place->mapping.valid() || is_atomic(instruction.opcode)) runs_.execute();
    if (place->mapping.valid()) {
      ++counters_.work_requests;
      execute_at(place->mapping.data() + instruction.offset, instruction);
    } else if (is_atomic(instruction.opcode)) {
      ++counters_.work_requests;
      const Mapping page = Mapping::of_file(place->file, round_down(position, kPageBytes), kPageBytes, true);
      if (!page.valid()) return Error::kSystem;
      execute_at(page.data() + position % kPageBytes, instruction);
    } else if (runs_.add(instruction, place->file, position, completion)) {
      ++counters_.work_requests;
      ++counters_.doorbells;
      if (instruction.opcode == Opcode::kWrite) ++counters_.write_doorbells;
    }
    return Error::kNone;
  }

  std::shared_ptr<const SharedAreas> areas_;
  ChannelCounters counters_;
  Finished urgent_;
  Finished bulk_;
  FileRuns runs_;
};

}  // namespace

std::unique_ptr<Channel> make_shm_channel(std::shared_ptr<const SharedAreas> areas) {
  return std::make_unique<ShmChannel>(std::move(areas));
}

}  // namespace farheap

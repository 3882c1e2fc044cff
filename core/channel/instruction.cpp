#include "core/channel/instruction.h"

namespace farheap {

std::uint64_t total_bytes(const Instruction& instruction) {
  std::uint64_t bytes = 0;
  for (const Segment& segment : instruction.segments) bytes += segment.bytes;
  return bytes;
}

Error check_access(const RemoteArea& area, Opcode opcode, std::uint64_t offset, std::uint64_t bytes) {
  if (opcode > Opcode::kFetchAdd) return Error::kInvalid;
  if (is_atomic(opcode) && (bytes != kWordBytes || offset % kWordBytes != 0)) return Error::kInvalid;
  if (offset > area.bytes || bytes > area.bytes - offset) return Error::kOutOfRange;
  if (opcode != Opcode::kRead && !area.writable) return Error::kDenied;
  if (is_atomic(opcode) && !area.takes_atomics) return Error::kUnsupported;
  return Error::kNone;
}

Error check_instruction(const Instruction& instruction, const ChannelLimits& limits) {
  const std::size_t max_segments = is_atomic(instruction.opcode) ? 1 : limits.max_segments;
  if (instruction.segments.size() > max_segments || instruction.mark > Mark::kBarrier) return Error::kInvalid;
  const std::uint64_t bytes = total_bytes(instruction);
  if (bytes > limits.max_instruction_bytes) return Error::kInvalid;
  return check_access(instruction.area, instruction.opcode, instruction.offset, bytes);
}

}  // namespace farheap

#include "transport/api/task.h"

#include <cinttypes>

#include "core/channel/instruction.h"
#include "transport/api/counter_word.h"
#include "transport/api/errors.h"

namespace farheap::api {
namespace {

static_assert(Mark{FARHEAP_UNMARKED} == Mark::kNone && Mark{FARHEAP_URGENT} == Mark::kUrgent &&
              Mark{FARHEAP_BARRIER} == Mark::kBarrier);

int prepare_transfer(Task& task, Opcode opcode, std::span<const iovec> pieces, const Scope& scope) {
  if (pieces.size() > scope.limits.max_segments) {
    return fail(FARHEAP_INVALID, "it has %zu segments, and this queue takes at most %u", pieces.size(),
                scope.limits.max_segments);
  }
  task.segments.clear();
  std::size_t room = scope.limits.max_instruction_bytes;
  for (const iovec& piece : pieces) {
    if (piece.iov_len == 0) continue;
    if (piece.iov_len > room) {
      return fail(FARHEAP_INVALID, "it moves more than %u bytes; split it",
                  scope.limits.max_instruction_bytes);
    }
    room -= piece.iov_len;
    const std::optional<BufferKey> key = scope.buffers.key_of(piece.iov_base, piece.iov_len);
    if (!key) {
      return fail(FARHEAP_INVALID, "its %zu bytes at %p are not inside one buffer given to farheap_register",
                  piece.iov_len, piece.iov_base);
    }
    task.segments.push_back(
        {static_cast<std::byte*>(piece.iov_base), static_cast<std::uint32_t>(piece.iov_len), *key});
  }
  task.step.opcode = opcode;
  task.step.segments = task.segments;
  return FARHEAP_OK;
}

int prepare_list(Task& task, Opcode opcode, const farheap_instruction& instruction, const Scope& scope) {
  if (instruction.segments == nullptr) return fail(FARHEAP_INVALID, "its `segments` is NULL");
  return prepare_transfer(task, opcode, {instruction.segments, instruction.segment_count}, scope);
}

int prepare_atomic(Task& task, Opcode opcode, std::uint64_t operand, std::uint64_t expected = 0) {
  task.step.opcode = opcode;
  task.step.segments = {&task.word, 1};
  task.step.operand = operand;
  task.step.expected = expected;
  return FARHEAP_OK;
}

int prepare_notify(Task& task) {
  // A waiter may overwrite what was read before the NOTIFY, and sleeps on until the NOTIFY is announced.
  task.step.fence = true;
  if (task.step.mark == Mark::kNone) task.step.mark = Mark::kBarrier;
  return prepare_atomic(task, Opcode::kFetchAdd, 1);
}

int prepare_wait(Task& task, const farheap_instruction& instruction, const Scope& scope) {
  if (instruction.operand > kMaxCount) return fail(FARHEAP_INVALID, "no counter reaches 2^63");
  task.target = instruction.operand;
  task.patience = scope.timeout;
  if (instruction.timeout_ms > 0) task.patience = std::chrono::milliseconds{instruction.timeout_ms};
  if (instruction.timeout_ms < 0) task.patience = Duration::max();
  task.step.mark = Mark::kUrgent;
  // Checked as the atomic that it needs before it sleeps, so that it fails whether or not it would sleep.
  return prepare_atomic(task, Opcode::kCompareSwap, 0);
}

int prepare_step(Task& task, const farheap_instruction& instruction, const Scope& scope) {
  const iovec buffer{instruction.buffer, instruction.bytes};
  switch (task.opcode) {
    case FARHEAP_READ: return prepare_transfer(task, Opcode::kRead, {&buffer, 1}, scope);
    case FARHEAP_WRITE: return prepare_transfer(task, Opcode::kWrite, {&buffer, 1}, scope);
    case FARHEAP_GATHER: return prepare_list(task, Opcode::kWrite, instruction, scope);
    case FARHEAP_SCATTER: return prepare_list(task, Opcode::kRead, instruction, scope);
    case FARHEAP_COMPARE_SWAP:
      return prepare_atomic(task, Opcode::kCompareSwap, instruction.operand, instruction.expected);
    case FARHEAP_FETCH_ADD: return prepare_atomic(task, Opcode::kFetchAdd, instruction.operand);
    case FARHEAP_NOTIFY: return prepare_notify(task);
    case FARHEAP_WAIT: return prepare_wait(task, instruction, scope);
    case FARHEAP_FENCE: break;
  }
  return FARHEAP_OK;
}

int check_region(const Instruction& step, const OpenRegion& region) {
  const std::uint64_t bytes = total_bytes(step);
  const char* const name = region.name.c_str();
  switch (check_access(region.area, step.opcode, step.offset, bytes)) {
    case Error::kNone: return FARHEAP_OK;
    case Error::kOutOfRange:
      return fail(FARHEAP_OUT_OF_RANGE,
                  "%" PRIu64 " bytes at offset %" PRIu64 " pass the end of region %s, which has %" PRIu64,
                  bytes, step.offset, name, region.area.bytes);
    case Error::kDenied: return fail(FARHEAP_DENIED, "region %s is open only for reading", name);
    case Error::kUnsupported:
      return fail(
          FARHEAP_UNSUPPORTED,
          "region %s takes no atomics, NOTIFY or WAIT from this queue: it takes them either from rdma "
          "queues or from shm and tcp queues, as its creator chose",
          name);
    default: return fail(FARHEAP_INVALID, "offset %" PRIu64 " is not a multiple of 8", step.offset);
  }
}

}  // namespace

int prepare(Task& task, const farheap_instruction& instruction, const Scope& scope) {
  if (instruction.opcode < FARHEAP_READ || instruction.opcode > FARHEAP_WAIT) {
    return fail(FARHEAP_INVALID, "%d is not an opcode", instruction.opcode);
  }
  if (instruction.mark < FARHEAP_UNMARKED || instruction.mark > FARHEAP_BARRIER) {
    return fail(FARHEAP_INVALID, "%d is not a mark", instruction.mark);
  }
  task.opcode = static_cast<farheap_opcode>(instruction.opcode);
  task.completion = {.tag = instruction.tag};
  task.region = nullptr;
  if (task.opcode == FARHEAP_FENCE) return FARHEAP_OK;

  task.region = scope.regions.find(instruction.region);
  if (task.region == nullptr) {
    return fail(FARHEAP_INVALID, "region %" PRIu64 " is not open on this queue", instruction.region);
  }
  task.step = {.tag = task.index,
               .mark = static_cast<Mark>(instruction.mark),
               .area = task.region->area,
               .offset = instruction.offset};
  if (const int code = prepare_step(task, instruction, scope); code != FARHEAP_OK) return code;
  return check_region(task.step, *task.region);
}

}  // namespace farheap::api

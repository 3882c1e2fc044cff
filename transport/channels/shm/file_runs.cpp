#include "transport/channels/shm/file_runs.h"

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstring>

#include "core/base/workers.h"
#include "core/channel/instruction.h"
#include "transport/os/io_queue.h"
#include "transport/os/mapping.h"

namespace farheap {
namespace {

constexpr std::size_t kMaxPieces = IOV_MAX;
constexpr std::size_t kMaxMembers = 256;
constexpr std::size_t kWindowBytes = 256 * kKiB;
constexpr Duration kWorkForCall = std::chrono::microseconds{1};
constexpr Duration kWorkForPage = std::chrono::nanoseconds{500};

// `ulimit -f` refuses writes past an offset even in a memory file, but does not govern mappings.
ssize_t write_through_window(int file, std::uint64_t position, const iovec& piece) {
  const std::uint64_t start = round_down(position, kPageBytes);
  const Mapping window =
      Mapping::of_file(file, start, std::min(position + piece.iov_len - start, kWindowBytes), true);
  if (!window.valid()) return 0;
  const std::size_t bytes = std::min(piece.iov_len, kWindowBytes - (position - start));
  std::memcpy(window.data() + (position - start), piece.iov_base, bytes);
  return static_cast<ssize_t>(bytes);
}

}  // namespace

FileRuns::FileRuns() {
  runs_.reserve(kMaxMembers);
  pieces_.reserve(kMaxPieces);
  members_.reserve(kMaxMembers);
}

bool FileRuns::add(const Instruction& instruction, int file, std::uint64_t position, Completion& completion) {
  if (instruction.opcode != opcode_ || members_.size() == kMaxMembers ||
      pieces_.size() + instruction.segments.size() > kMaxPieces)
    execute();
  opcode_ = instruction.opcode;
  const bool begins = runs_.empty() || runs_.back().file != file || runs_.back().end != position;
  if (begins) runs_.push_back({.file = file, .position = position});
  Run& run = runs_.back();
  for (const Segment& segment : instruction.segments) pieces_.push_back({segment.data, segment.bytes});
  members_.push_back(&completion);
  run.end = position + total_bytes(instruction);
  run.pieces = std::span{pieces_}.last(run.pieces.size() + instruction.segments.size());
  run.members = std::span{members_}.last(run.members.size() + 1);
  return begins;
}

void FileRuns::execute() {
  if (opcode_ == Opcode::kRead) {
    Duration work{};
    for (const Run& run : runs_) work += kWorkForCall + (run.end - run.position) / kPageBytes * kWorkForPage;
    parallel_for(runs_.size(), work, [this](std::size_t index) { execute(runs_[index]); });
  } else {
    for (const Run& run : runs_) execute(run);
  }
  runs_.clear();
  pieces_.clear();
  members_.clear();
}

void FileRuns::execute(Run run) const {
  while (run.position < run.end) {
    const ssize_t moved = move_some(run);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) break;
    run.position += moved;
    run.pieces = rest_after(run.pieces, moved);
  }
  for (Completion* member : run.members)
    member->error = run.position == run.end ? Error::kNone : Error::kSystem;
}

ssize_t FileRuns::move_some(const Run& run) const {
  const auto transfer = opcode_ == Opcode::kRead ? ::preadv : ::pwritev;
  const ssize_t moved = transfer(run.file, run.pieces.data(), static_cast<int>(run.pieces.size()),
                                 static_cast<off_t>(run.position));
  return moved < 0 && errno == EFBIG ? write_through_window(run.file, run.position, run.pieces.front())
                                     : moved;
}

}  // namespace farheap

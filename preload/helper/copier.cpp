#include "preload/helper/copier.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include <algorithm>
#include <utility>

#include "preload/helper/gates.h"
#include "preload/protocol/uffd.h"

namespace farheap::helper {
namespace {

// Of an entry in /proc/PID/pagemap.
constexpr std::uint64_t kPresent = std::uint64_t{1} << 63;
constexpr std::uint64_t kSwapped = std::uint64_t{1} << 62;
constexpr std::uint64_t kMappedOnce = std::uint64_t{1} << 56;

constexpr int kYieldsBeforeSleep = 1000;
constexpr int kMillisecondsForRead = 250;

std::uint64_t first_bits(std::size_t count) { return count == 0 ? 0 : ~std::uint64_t{0} >> (64 - count); }

}  // namespace

bool write_to(Page page) {
  const std::uint32_t unused = 0;
  return raw::call(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, 0, page << kPageShift,
                   FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0x7a5)) >= 0;
}

bool Copier::is_possible(State& state) {
  char byte = 0;
  const iovec trial{&byte, 1};
  return state[Offered::kMemory] >= 0 && state[Offered::kPagemap] >= 0 &&
         raw::call(SYS_vmsplice, state[Offered::kHoldingIn], &trial, 1, SPLICE_F_NONBLOCK) == 1 &&
         raw::call(SYS_read, state[Offered::kHoldingOut], &byte, 1) == 1;
}

Copier::~Copier() {
  if (is_guarded_) raw::call(SYS_fcntl, state_[Offered::kTripwire], F_SETFL, 0);
}

Copier::Result Copier::take(PageRange pages, std::byte* frames) {
  pages = pages.clipped_to({pages.begin, pages.begin + kHoldingPages});
  const bool is_locked = raw::call(SYS_msync, pages.address(), pages.bytes(), MS_INVALIDATE) == -EBUSY;
  const Presence presence = keep_those_like_first(pages);
  if (is_locked || presence == Presence::kAbsent) return {pages.size()};
  const AdvisingGate advising{block_};
  if (!advising.is_open() || !guard_against_agents_end()) return {};
  if (const long result = protect(pages); result != 0) return {result == -EAGAIN ? 0U : 1U};
  const Result result = take_protected(pages, presence, frames);
  block_.copying_end = 0;
  // If this fails, the agent hears of the next write, and does it then.
  if (result.out != first_bits(pages.size())) uffd::write_protect(state_[Offered::kFaults], pages, false);
  return result;
}

// From here nobody can get hold of one of these pages for writing.
Copier::Result Copier::take_protected(PageRange pages, Presence presence, std::byte* frames) {
  // io_uring lets go of a registered buffer without marking it dirty.
  if (!block_.order.copies_despite_pins && has_pinned_memory()) return {pages.size()};
  // Reclaim leaves a frame that fork has shared. Any writer would have been given a copy of its own.
  if (presence == Presence::kShared && keep_those_like_first(pages) == Presence::kShared)
    return drop(pages, frames);
  long held = hold(pages);
  if (held > 0) return reclaim({pages.begin, pages.begin + held / kPageBytes}, frames);
  Page end = pages.begin;
  while (held == -EFAULT && ++end < pages.end) held = hold(PageRange::single(end));
  if (held > 0) let_go(frames, held);
  return end > pages.begin ? drop({pages.begin, end}, frames)
                           : Result{pages.size()};  // They cannot be accessed.
}

// The pipe's own references keep the frames until they are copied.
Copier::Result Copier::reclaim(PageRange pages, std::byte* frames) {
  announce_and_advise(pages, MADV_FREE);
  // One that went to swap in just that moment is gone untested. A read into it gets time to end.
  const Presences before = look_at(pages);
  if (std::ranges::count(std::span{before}.first(pages.size()), Presence::kAbsent) != 0 &&
      block_.order_is_cancelled == 0)
    raw::call(SYS_poll, nullptr, 0, kMillisecondsForRead);
  let_go(frames, pages.bytes());
  raw::advise(pages, MADV_PAGEOUT);
  const Presences presences = look_at(pages);
  Result result{pages.size()};
  for (std::size_t index = 0; index < pages.size(); ++index) {
    if (presences[index] == Presence::kAbsent || !keep(pages.begin + index, frames + index * kPageBytes))
      result.out |= std::uint64_t{1} << index;
  }
  return result;
}

// A page that stays must be made dirty again, or reclaim could take it later, unseen. One that cannot be is
// read-only, or has gone after all.
bool Copier::keep(Page page, std::byte* frame) {
  insist_on_protection(page, false);
  if (write_to(page)) return true;
  insist_on_protection(page, true);
  while (block_.agent_is_reading != 0) raw::call(SYS_sched_yield);  // It may have yet to place the last drop.
  drop(PageRange::single(page), frame);
  return false;
}

// For pages that nobody can be writing to.
Copier::Result Copier::drop(PageRange pages, std::byte* frames) {
  const long bytes = raw::call(SYS_pread64, state_[Offered::kMemory], frames, pages.bytes(), pages.address());
  if (bytes < static_cast<long>(kPageBytes)) return {1};
  pages.end = pages.begin + bytes / kPageBytes;
  announce_and_advise(pages, MADV_DONTNEED);
  return {pages.size(), first_bits(pages.size())};
}

// The agent must not take the event for a discard of the program's.
void Copier::announce_and_advise(PageRange pages, int advice) {
  block_.copying_begin = pages.begin;
  block_.dropping_end = pages.end;
  ++block_.drops_begun;
  raw::advise(pages, advice);
}

long Copier::hold(PageRange pages) {
  const iovec run{reinterpret_cast<void*>(pages.address()), pages.bytes()};
  return raw::call(SYS_vmsplice, state_[Offered::kHoldingIn], &run, 1, SPLICE_F_NONBLOCK);
}

// With no memory for the copy there is no way on. The agent ends a process that loses its helper.
void Copier::let_go(std::byte* frames, std::size_t bytes) {
  if (raw::call(SYS_read, state_[Offered::kHoldingOut], frames, bytes) != static_cast<long>(bytes))
    raw::call(SYS_exit, 0);
}

Copier::Presences Copier::look_at(PageRange pages) {
  std::array<std::uint64_t, kHoldingPages> entries;
  const long bytes = raw::call(SYS_pread64, state_[Offered::kPagemap], entries.data(),
                               pages.size() * sizeof entries[0], pages.begin * sizeof entries[0]);
  Presences presences{};
  for (long index = 0; index < bytes / static_cast<long>(sizeof entries[0]); ++index) {
    if ((entries[index] & (kPresent | kSwapped)) == 0) continue;
    presences[index] = (entries[index] & (kSwapped | kMappedOnce)) != 0 ? Presence::kOwn : Presence::kShared;
  }
  return presences;
}

Copier::Presence Copier::keep_those_like_first(PageRange& pages) {
  const Presences presences = look_at(pages);
  std::size_t count = 1;
  while (count < pages.size() && presences[count] == presences[0]) ++count;
  pages.end = pages.begin + count;
  return presences[0];
}

// Shortens `pages` until they lie in one mapping, as older kernels need.
long Copier::protect(PageRange& pages) {
  const TakingGate gate{block_};
  if (!gate.is_open()) return -EAGAIN;
  long result = uffd::write_protect(state_[Offered::kFaults], pages, true);
  while (result == -ENOENT && pages.size() > 1) {
    pages.end = pages.begin + pages.size() / 2;
    result = uffd::write_protect(state_[Offered::kFaults], pages, true);
  }
  block_.copying_begin = pages.begin;
  block_.copying_end = result == 0 ? pages.end : 0;
  return result;
}

// The kernel refuses until the agent has read every change of mappings, and the helper ends if the agent
// does.
void Copier::insist_on_protection(Page page, bool on) {
  for (int tries = 0; uffd::write_protect(state_[Offered::kFaults], PageRange::single(page), on) == -EAGAIN;
       ++tries)
    tries < kYieldsBeforeSleep ? raw::call(SYS_sched_yield) : raw::call(SYS_poll, nullptr, 0, 1);
}

// Not by libc's string functions, which the program may have replaced.
bool Copier::has_pinned_memory() {
  constexpr std::string_view kNone = "\nVmPin:\t       0 kB";
  std::array<char, 16 * kKiB> status;
  const long size = raw::call(SYS_pread64, state_[Offered::kStatus], status.data(), status.size(), 0);
  std::size_t matched = 0;
  for (long at = 0; at < size && matched < kNone.size(); ++at)
    matched = status[at] == kNone[matched] ? matched + 1 : static_cast<std::size_t>(status[at] == kNone[0]);
  return matched < kNone.size();
}

// A drop waits until the agent has read its event. Should the agent die meanwhile, the kernel kills the
// helper, and then the program.
bool Copier::guard_against_agents_end() {
  if (std::exchange(is_guarded_, true)) return true;
  raw::call(SYS_fcntl, state_[Offered::kTripwire], F_SETFL, O_ASYNC);
  pollfd wire{.fd = state_[Offered::kTripwire], .events = POLLIN};
  return raw::call(SYS_poll, &wire, 1, 0) == 0;
}

}  // namespace farheap::helper

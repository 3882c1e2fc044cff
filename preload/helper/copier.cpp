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

static_assert(kHoldingPages == 64);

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

Copier::Result Copier::take(Span span, std::byte* frames) {
  const Presence found = look_at(span);
  const bool is_shared = (found.shared & 1) != 0;
  if ((found.present & 1) == 0) return {1};
  span = span.before(
      std::countr_zero((found.present ^ span.pages) | (found.shared ^ (is_shared ? span.pages : 0))));
  if (raw::call(SYS_msync, span.extent().address(), span.extent().bytes(), MS_INVALIDATE) == -EBUSY)
    return {span.size()};  // It is locked.
  const AdvisingGate advising{block_};
  if (!advising.is_open() || !guard_against_agents_end()) return {};
  const bool protects = is_shared || block_.order.may_protect_pinned;
  if (const long result = begin(span, protects); result != 0) return {result == -EAGAIN ? 0U : 1U};
  const Result result = take_protected(span, is_shared, frames);
  block_.drop_is_in_doubt = is_up_to_date(state_) ? 0 : 1;
  block_.copying_end = 0;
  // If this fails, the agent hears of the next write, and does it then.
  if (protects && result.out != first_bits(span.size()))
    uffd::write_protect(state_[Offered::kFaults], span.extent(), false);
  return result;
}

Copier::Result Copier::take_protected(Span span, bool was_shared, std::byte* frames) {
  // io_uring lets go of a registered buffer without marking it dirty. Protection keeps it from taking one
  // now.
  if (!block_.order.copies_despite_pins && has_pinned_memory()) return {span.size()};
  // Reclaim leaves a frame that fork has shared. Any writer would have been given a copy of its own.
  if (const std::uint64_t shared = was_shared ? look_at(span).shared : 0; (shared & 1) != 0)
    return drop(span.before(std::countr_zero(shared ^ span.pages)), frames);
  long held = hold(span);
  if (held > 0) return reclaim(span.first_pages(held / kPageBytes), frames);
  // Nor can anybody write to those that cannot be accessed at all.
  std::size_t count = 0;
  while (held == -EFAULT && ++count < span.first_run().size()) held = hold({span.first + count, 1});
  if (held > 0) let_go(frames, held);
  const Span closed = span.before(count);
  const bool is_protected =
      count > 0 && uffd::write_protect(state_[Offered::kFaults], closed.extent(), true) == 0;
  return is_protected ? drop(closed, frames) : Result{span.size()};
}

// The pipe's own references keep the frames until they are copied.
Copier::Result Copier::reclaim(Span span, std::byte* frames) {
  announce_and_advise(span.extent(), MADV_FREE);
  // One that went to swap in just that moment is gone untested. A read into it gets time to end.
  if (look_at(span).present != span.pages && block_.order_is_cancelled == 0)
    raw::poll(nullptr, 0, kMillisecondsForRead);
  let_go(frames, span.size() * kPageBytes);
  raw::advise(span.extent(), MADV_PAGEOUT);
  const std::uint64_t present = look_at(span).present;
  Result result;
  for (std::uint64_t rest = span.pages; rest != 0; rest &= rest - 1, ++result.pages) {
    const int offset = std::countr_zero(rest);
    if ((present >> offset & 1) == 0 || !keep(span.first + offset, frames + result.pages * kPageBytes))
      result.out |= std::uint64_t{1} << result.pages;
  }
  return result;
}

// A page that stays must be made dirty again, or reclaim could take it later, unseen. One that cannot be is
// read-only, or has gone after all.
bool Copier::keep(Page page, std::byte* frame) {
  if (write_to(page)) return true;
  insist_on_protection(page, false);
  if (write_to(page)) return true;
  insist_on_protection(page, true);
  while (block_.agent_is_reading != 0) raw::call(SYS_sched_yield);  // It may have yet to place the last drop.
  drop({page, 1}, frame);
  return false;
}

// For pages that nobody can be writing to.
Copier::Result Copier::drop(Span span, std::byte* frames) {
  std::size_t copied = 0;
  bool is_whole = true;
  span.for_each_run([&](PageRange run) {
    const long bytes = is_whole ? raw::call(SYS_pread64, state_[Offered::kMemory],
                                            frames + copied * kPageBytes, run.bytes(), run.address())
                                : 0;
    copied += std::max(bytes, 0L) / kPageBytes;
    is_whole = bytes == static_cast<long>(run.bytes());
  });
  if (copied == 0) return {1};
  announce_and_advise(span.first_pages(copied).extent(), MADV_DONTNEED);
  return {copied, first_bits(copied)};
}

// The agent must not take the event for a discard of the program's.
void Copier::announce_and_advise(PageRange pages, int advice) {
  block_.copying_begin = pages.begin;
  block_.dropping_end = pages.end;
  ++block_.drops_begun;
  raw::advise(pages, advice);
}

long Copier::hold(Span span) {
  std::array<iovec, kHoldingPages / 2> runs;
  std::size_t count = 0;
  span.for_each_run(
      [&](PageRange run) { runs[count++] = {reinterpret_cast<void*>(run.address()), run.bytes()}; });
  return raw::call(SYS_vmsplice, state_[Offered::kHoldingIn], runs.data(), count, SPLICE_F_NONBLOCK);
}

// With no memory for the copy there is no way on. The agent ends a process that loses its helper.
void Copier::let_go(std::byte* frames, std::size_t bytes) {
  if (raw::call(SYS_read, state_[Offered::kHoldingOut], frames, bytes) != static_cast<long>(bytes))
    raw::call(SYS_exit_group, 0);
}

Copier::Presence Copier::look_at(Span span) {
  std::array<std::uint64_t, kHoldingPages> entries;
  const long bytes = raw::call(SYS_pread64, state_[Offered::kPagemap], entries.data(),
                               span.extent().size() * sizeof entries[0], span.first * sizeof entries[0]);
  Presence found;
  for (long index = 0; index < bytes / static_cast<long>(sizeof entries[0]); ++index) {
    if ((entries[index] & (kPresent | kSwapped)) == 0) continue;
    found.present |= std::uint64_t{1} << index;
    if ((entries[index] & (kSwapped | kMappedOnce)) == 0) found.shared |= std::uint64_t{1} << index;
  }
  return found;
}

// Older kernels protect one mapping at a time, so the span may get shorter.
long Copier::begin(Span& span, bool protects) {
  const TakingGate gate{block_};
  if (!gate.is_open() || (!protects && !is_up_to_date(state_))) return -EAGAIN;
  long result = protects ? uffd::write_protect(state_[Offered::kFaults], span.extent(), true) : 0;
  while (result == -ENOENT && span.size() > 1) {
    span = span.first_pages(span.size() / 2);
    result = uffd::write_protect(state_[Offered::kFaults], span.extent(), true);
  }
  block_.copying_begin = span.first;
  block_.copying_end = result == 0 ? span.extent().end : 0;
  return result;
}

// The kernel refuses until the agent has read every change of mappings, and the helper ends if the agent
// does.
void Copier::insist_on_protection(Page page, bool on) {
  for (int tries = 0; uffd::write_protect(state_[Offered::kFaults], PageRange::single(page), on) == -EAGAIN;
       ++tries)
    tries < kYieldsBeforeSleep ? raw::call(SYS_sched_yield) : raw::poll(nullptr, 0, 1);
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
  return raw::poll(&wire, 1, 0) == 0;
}

}  // namespace farheap::helper

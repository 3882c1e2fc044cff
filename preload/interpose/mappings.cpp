#include "preload/interpose/mappings.h"

#include <sys/mman.h>
#include <sys/shm.h>

#include <atomic>

#include "preload/attach/runtime.h"
#include "preload/base/raw.h"

namespace farheap::mappings {
namespace {

using Kind = Call::Kind;

// Newer than Debian 12's headers.
constexpr int kAdviseDropLocked = 24;
constexpr int kAdviseInstallGuard = 102;

constinit std::atomic<bool> future_is_locked{false};
constinit std::atomic<bool> has_locked{false};

// Empty for arguments that the kernel will refuse.
PageRange checked_range(std::uintptr_t address, std::size_t bytes) {
  constexpr std::uint64_t kEnd = std::uint64_t{1} << 57;
  const bool valid = address % kPageBytes == 0 && address < kEnd && bytes < kEnd;
  return valid ? PageRange::covering(address, bytes).clipped_to(kAllPages) : PageRange{};
}

bool is_pageable(int flags) {
  return (flags & (MAP_TYPE | MAP_ANONYMOUS | MAP_HUGETLB | MAP_GROWSDOWN)) == (MAP_PRIVATE | MAP_ANONYMOUS);
}

// The kernel tells the agent of the change itself. Even a split waits for the helper: one that was undone at
// once would leave the agent no way to tell the helper's drop from a discard.
template <typename Change>
long remapping(Change change) {
  if (!runtime::is_attached()) return change();
  const runtime::Transaction transaction;
  transaction.before_remapping();
  return change();
}

// What the helper does to memory that the agent finds, so that the two merge.
void adopt(PageRange pages, bool locked) {
  const runtime::Transaction transaction;
  locked = locked || future_is_locked.load(std::memory_order_relaxed);
  if (transaction.call({Kind::kAdopt, locked ? trait::kLocked : 0U, pages}) != 0) return;
  raw::advise(pages, MADV_DONTFORK);
  raw::advise(pages, MADV_NOHUGEPAGE);
}

bool discards(int advice) {
  return advice == MADV_DONTNEED || advice == MADV_FREE || advice == kAdviseDropLocked;
}

bool concerns_forks(int advice) {
  return advice == MADV_WIPEONFORK || advice == MADV_KEEPONFORK || advice == MADV_DONTFORK ||
         advice == MADV_DOFORK;
}

bool may_split_mapping(int advice) {
  return advice == MADV_NORMAL || advice == MADV_RANDOM || advice == MADV_SEQUENTIAL ||
         advice == MADV_HUGEPAGE || advice == MADV_NOHUGEPAGE || advice == MADV_DONTDUMP ||
         advice == MADV_DODUMP || advice == MADV_MERGEABLE;
}

// ENOMEM only says that a part was not mapped.
bool took_effect(long result) { return result == 0 || result == -ENOMEM; }

// No fork may come between the kernel's hearing of it and the agent's.
long advise_on_forks(std::uintptr_t address, std::size_t bytes, int advice) {
  const Traits trait =
      advice == MADV_DONTFORK || advice == MADV_DOFORK ? trait::kDontFork : trait::kWipeOnFork;
  const bool sets = advice == MADV_DONTFORK || advice == MADV_WIPEONFORK;
  const runtime::Transaction transaction;
  transaction.before_remapping();
  const long result = raw::call(SYS_madvise, address, bytes, advice);
  transaction.after_remapping();
  // Until the process attaches, the kernel remembers for us.
  if (took_effect(result) && runtime::is_attached())
    transaction.change_traits(checked_range(address, bytes), sets ? trait : 0, sets ? 0 : trait);
  return result;
}

void pass_on(PageRange pages, int advice) {
  switch (advice) {
    case MADV_WILLNEED: runtime::call({Kind::kPrefetch, 0, pages}); break;
    case MADV_COLD: runtime::call({Kind::kDemote, 0, pages}); break;
    case MADV_PAGEOUT: runtime::call({Kind::kEvict, 0, pages}); break;
    case MADV_HUGEPAGE: runtime::call({Kind::kMarkAgain}); break;
    case MADV_NORMAL:
    case MADV_SEQUENTIAL:
    case MADV_RANDOM:
      runtime::change_traits(pages, 0, trait::kSequential | trait::kRandom);
      if (advice != MADV_NORMAL)
        runtime::change_traits(pages, advice == MADV_RANDOM ? trait::kRandom : trait::kSequential, 0);
      break;
    default: break;
  }
}

// Older kernels report a move at its length before it shrank.
long remap_unlocked(PageRange from, std::size_t new_bytes, int flags, std::uintptr_t target) {
  const PageRange to = checked_range(target, new_bytes);
  if (flags == (MREMAP_MAYMOVE | MREMAP_FIXED) && !to.empty() && to.size() < from.size() &&
      to.clipped_to(from).empty()) {
    raw::call(SYS_munmap, from.address() + to.bytes(), from.bytes() - to.bytes());
    from.end = from.begin + to.size();
  }
  return raw::call(SYS_mremap, from.address(), from.bytes(), new_bytes, flags, target);
}

// The kernel fills the growth of a locked mapping before it reports a move, which the agent could not serve.
// So it is unlocked to move.
long remap_attached(PageRange from, std::size_t new_bytes, int flags, std::uintptr_t target) {
  const runtime::Transaction transaction;
  const bool locked = new_bytes > from.bytes() && has_locked.load(std::memory_order_relaxed) &&
                      raw::call(SYS_msync, from.address(), from.bytes(), MS_INVALIDATE) == -EBUSY;
  // Growing in place finds what unlocking would hide: a lock on only a part, or too much locked. It fills
  // the growth, so the helper must be free to make room.
  const long in_place = locked ? raw::call(SYS_mremap, from.address(), from.bytes(), new_bytes, 0) : -ENOMEM;
  if (raw::failed(in_place) && in_place != -ENOMEM) return in_place;
  if (!raw::failed(in_place) && (flags & ~MREMAP_MAYMOVE) == 0) {
    transaction.call({Kind::kExtend, 0, {from.end, PageRange::covering(in_place, new_bytes).end}});
    return in_place;
  }
  transaction.before_remapping();
  if (!raw::failed(in_place)) raw::call(SYS_mremap, from.address(), new_bytes, from.bytes(), 0);
  if (locked) raw::call(SYS_munlock, from.address(), from.bytes());
  const long result = remap_unlocked(from, new_bytes, flags, target);
  const PageRange now = raw::failed(result) ? from : PageRange::covering(result, new_bytes);
  if (now.size() > from.size()) transaction.call({Kind::kExtend, 0, {now.begin + from.size(), now.end}});
  if (!locked) return result;
  raw::call(SYS_mlock2, now.address(), now.bytes(), MLOCK_ONFAULT);
  transaction.after_remapping();
  transaction.change_traits(now, trait::kLocked, 0);  // The agent may have looked meanwhile.
  return result;
}

}  // namespace

long map(std::uintptr_t address, std::size_t bytes, int protection, int flags, int file, long offset) {
  const bool is_anonymous = is_pageable(flags);
  const bool adopts = is_anonymous && runtime::is_managing();
  // Populating could pass the limit before the agent had seen the mapping.
  const int real_flags = adopts ? (flags | MAP_NORESERVE) & ~MAP_POPULATE : flags;
  const auto call = [&] { return raw::call(SYS_mmap, address, bytes, protection, real_flags, file, offset); };
  const long result = (flags & MAP_FIXED) != 0 ? remapping(call) : call();
  if (raw::failed(result) || !is_anonymous) return result;
  const PageRange pages = checked_range(result, bytes);
  if ((flags & MAP_LOCKED) != 0) has_locked.store(true, std::memory_order_relaxed);
  // Code that is born without write access is written through /proc/self/mem, which takes no fault.
  const bool is_code = (protection & (PROT_EXEC | PROT_WRITE)) == PROT_EXEC;
  if (runtime::note_mapped((protection & PROT_WRITE) != 0 ? bytes : 0) && !is_code)
    adopt(pages, (flags & MAP_LOCKED) != 0);
  if (adopts && (flags & MAP_POPULATE) != 0) raw::advise(pages, MADV_POPULATE_WRITE);
  return result;
}

long unmap(std::uintptr_t address, std::size_t bytes) {
  return remapping([&] { return raw::call(SYS_munmap, address, bytes); });
}

long remap(std::uintptr_t address, std::size_t bytes, std::size_t new_bytes, int flags,
           std::uintptr_t target) {
  const PageRange from = checked_range(address, bytes);
  if (runtime::is_attached() && !from.empty()) return remap_attached(from, new_bytes, flags, target);
  const long result = raw::call(SYS_mremap, address, bytes, new_bytes, flags, target);
  if (!raw::failed(result) && new_bytes > bytes) runtime::note_mapped(new_bytes - bytes);
  return result;
}

long protect(std::uintptr_t address, std::size_t bytes, int protection, int key) {
  const long result = remapping([&] {
    return raw::call(key == -1 ? SYS_mprotect : SYS_pkey_mprotect, address, bytes, protection, key);
  });
  if (result == 0 && (protection & PROT_WRITE) != 0) runtime::note_mapped(bytes);
  return result;
}

long advise(std::uintptr_t address, std::size_t bytes, int advice) {
  const auto call = [&](int real_advice) { return raw::call(SYS_madvise, address, bytes, real_advice); };
  if (!runtime::is_managing()) return call(advice);
  if (advice == kAdviseInstallGuard) return -EINVAL;  // As before Linux 6.13: callers use mprotect.
  if (discards(advice)) {
    std::optional<runtime::Transaction> apart_from_fork;
    if (runtime::is_attached()) apart_from_fork.emplace();
    // A lazily freed page may be used again without a fault, so the agent could never tell. It goes at once.
    const long result = call(advice);
    return advice == MADV_FREE && result == 0 ? call(MADV_DONTNEED) : result;
  }
  if (concerns_forks(advice)) return advise_on_forks(address, bytes, advice);
  const long result = may_split_mapping(advice) ? remapping([&] { return call(advice); }) : call(advice);
  if (took_effect(result)) pass_on(checked_range(address, bytes), advice);
  return result;
}

long advise_process(int process, const void* ranges, std::size_t count, int advice, unsigned flags) {
  // As before Linux 6.13: callers use madvise.
  const bool goes_unreported = advice == MADV_FREE || concerns_forks(advice) || advice == kAdviseInstallGuard;
  if (runtime::is_managing() && goes_unreported) return -EINVAL;
  return raw::call(SYS_process_madvise, process, ranges, count, advice, flags);
}

long lock(std::uintptr_t address, std::size_t bytes, unsigned flags) {
  has_locked.store(true, std::memory_order_relaxed);
  // The kernel brings in the far pages by ordinary faults, and a locked page is never taken.
  const long result = raw::call(flags == 0 ? SYS_mlock : SYS_mlock2, address, bytes, flags);
  if (result == 0 && bytes > 0)
    runtime::change_traits(PageRange::covering(address, bytes), trait::kLocked, 0);
  return result;
}

long unlock(std::uintptr_t address, std::size_t bytes) {
  const long result = remapping([&] { return raw::call(SYS_munlock, address, bytes); });
  if (result == 0 && bytes > 0)
    runtime::change_traits(PageRange::covering(address, bytes), 0, trait::kLocked);
  return result;
}

long lock_all(int flags) {
  has_locked.store(true, std::memory_order_relaxed);
  const long result = raw::call(SYS_mlockall, flags);
  if (result != 0) return result;
  future_is_locked.store((flags & MCL_FUTURE) != 0, std::memory_order_relaxed);
  if ((flags & MCL_CURRENT) != 0) runtime::change_traits(kAllPages, trait::kLocked, 0);
  return 0;
}

long unlock_all() {
  const long result = raw::call(SYS_munlockall);
  future_is_locked.store(false, std::memory_order_relaxed);
  runtime::change_traits(kAllPages, 0, trait::kLocked);
  return result;
}

long attach_shared(int id, std::uintptr_t address, int flags) {
  if ((flags & SHM_REMAP) == 0 || !runtime::is_attached()) return raw::call(SYS_shmat, id, address, flags);
  const runtime::Transaction transaction;
  transaction.before_remapping();
  const long result = raw::call(SYS_shmat, id, address, flags);
  shmid_ds segment{};
  if (!raw::failed(result) && raw::call(SYS_shmctl, id, IPC_STAT, &segment) == 0)
    transaction.call({Kind::kForget, 0, checked_range(result, segment.shm_segsz)});
  return result;
}

void follow_break(std::uintptr_t before, std::uintptr_t after) {
  const PageRange growth{round_up(before, kPageBytes) >> kPageShift,
                         round_up(after, kPageBytes) >> kPageShift};
  if (!growth.empty() && runtime::note_mapped(growth.bytes())) adopt(growth, false);
}

void resume_in_child() { future_is_locked.store(false, std::memory_order_relaxed); }

}  // namespace farheap::mappings

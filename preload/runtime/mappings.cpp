#include "preload/runtime/mappings.h"

#include <sys/mman.h>
#include <sys/shm.h>

#include <atomic>

#include "preload/guest/own_heap.h"
#include "preload/guest/own_space.h"
#include "preload/guest/raw.h"
#include "preload/runtime/runtime.h"

namespace farheap::mappings {
namespace {

using Kind = Request::Kind;

// Newer than Debian 12's headers.
constexpr int kAdviseDropLocked = 24;
constexpr int kAdviseInstallGuard = 102;

constinit std::atomic<bool> future_is_locked{false};

// Empty for arguments that the kernel will refuse.
PageRange checked_range(std::uintptr_t address, std::size_t bytes) {
  constexpr std::uint64_t kEnd = std::uint64_t{1} << 57;
  const bool valid = address % kPageBytes == 0 && address < kEnd && bytes < kEnd;
  return valid ? PageRange::covering(address, bytes) : PageRange{};
}

bool is_pageable(int flags) {
  return (flags & (MAP_TYPE | MAP_ANONYMOUS | MAP_HUGETLB | MAP_GROWSDOWN)) == (MAP_PRIVATE | MAP_ANONYMOUS);
}

Request adoption(PageRange pages, bool writable, bool locked) {
  locked = locked || future_is_locked.load(std::memory_order_relaxed);
  return {.kind = locked ? Kind::kAdoptTouched : Kind::kAdopt,
          .pages = pages,
          .traits = static_cast<Traits>((writable ? trait::kWritable : 0) | (locked ? trait::kLocked : 0))};
}

bool discards(int advice) {
  return advice == MADV_DONTNEED || advice == MADV_FREE || advice == kAdviseDropLocked;
}

bool concerns_fork(int advice) {
  return advice == MADV_WIPEONFORK || advice == MADV_KEEPONFORK || advice == MADV_DONTFORK ||
         advice == MADV_DOFORK;
}

void take_hint(PageRange pages, int advice) {
  switch (advice) {
    case MADV_WILLNEED: runtime::submit({.kind = Kind::kPrefetch, .pages = pages}); break;
    case MADV_COLD: runtime::submit({.kind = Kind::kDemote, .pages = pages}); break;
    case MADV_PAGEOUT: runtime::submit({.kind = Kind::kEvict, .pages = pages}); break;
    case MADV_NORMAL:
    case MADV_SEQUENTIAL:
    case MADV_RANDOM:
      drop_traits(pages, trait::kSequential | trait::kRandom);
      if (advice != MADV_NORMAL)
        add_traits(pages, advice == MADV_RANDOM ? trait::kRandom : trait::kSequential);
      break;
    default: break;
  }
}

}  // namespace

void add_traits(PageRange pages, Traits traits) {
  if (runtime::may_manage(pages))
    runtime::submit({.kind = Kind::kAddTraits, .pages = pages, .traits = traits});
}

void drop_traits(PageRange pages, Traits traits) {
  if (runtime::may_manage(pages))
    runtime::submit({.kind = Kind::kDropTraits, .pages = pages, .traits = traits});
}

long map(std::uintptr_t address, std::size_t bytes, int protection, int flags, int file, long offset) {
  if (acting_for_farheap && address == 0) address = own_space::hint(bytes);
  const bool replaces = (flags & MAP_FIXED) != 0 && runtime::may_manage(checked_range(address, bytes));
  const bool adopts = runtime::is_managing() && is_pageable(flags) && (bytes >= kLeastPagedBytes || replaces);
  // Populating could pass the limit before the pager had seen the mapping.
  const int real_flags = adopts ? (flags | MAP_NORESERVE) & ~MAP_POPULATE : flags;
  const auto call = [&] { return raw::call(SYS_mmap, address, bytes, protection, real_flags, file, offset); };
  const auto report = [&](long start) {
    const PageRange pages = PageRange::covering(start, bytes);
    if (!adopts) return Request{.kind = Kind::kForget, .pages = pages};
    return adoption(pages, (protection & PROT_WRITE) != 0, (flags & MAP_LOCKED) != 0);
  };

  long result = 0;
  if (replaces) {
    runtime::Transaction transaction;
    if (!raw::failed(result = call())) transaction.submit(report(result));
  } else if (!raw::failed(result = call()) && adopts) {
    runtime::submit(report(result));
  }
  if (adopts && !raw::failed(result) && (flags & MAP_POPULATE) != 0) {
    raw::advise(PageRange::covering(result, bytes), MADV_POPULATE_WRITE);
  }
  return result;
}

long unmap(std::uintptr_t address, std::size_t bytes) {
  const PageRange pages = checked_range(address, bytes);
  if (runtime::may_manage(pages)) return runtime::submit({.kind = Kind::kUnmap, .pages = pages});
  return raw::call(SYS_munmap, address, bytes);
}

long remap(std::uintptr_t address, std::size_t bytes, std::size_t new_bytes, int flags,
           std::uintptr_t target) {
  const bool fixed = (flags & MREMAP_FIXED) != 0;
  const PageRange from = checked_range(address, bytes);
  const PageRange to = checked_range(fixed || (flags & MREMAP_DONTUNMAP) != 0 ? target : 0, new_bytes);
  const bool ours =
      from != PageRange{} && !to.empty() && (runtime::may_manage(from) || (fixed && runtime::may_manage(to)));
  const long result =
      ours ? runtime::submit({.kind = Kind::kRemap, .pages = from, .argument = flags, .target = to})
           : raw::call(SYS_mremap, address, bytes, new_bytes, flags, target);
  if (raw::failed(result) || new_bytes < kLeastPagedBytes || to.size() <= from.size() ||
      !runtime::is_managing())
    return result;

  // A small mapping may have grown into a large one. Only private anonymous memory accepts this advice,
  // and it does nothing to a page that is still untouched.
  const PageRange grown = PageRange::covering(result, new_bytes);
  if (raw::advise(PageRange::single(grown.end - 1), MADV_FREE) == 0) {
    runtime::submit({.kind = Kind::kAdoptIfNew, .pages = grown, .traits = trait::kWritable});
  }
  return result;
}

long protect(std::uintptr_t address, std::size_t bytes, int protection, int key) {
  const long result =
      raw::call(key == -1 ? SYS_mprotect : SYS_pkey_mprotect, address, bytes, protection, key);
  // What is writable matters only for deciding when to start the pager.
  if (result == 0 && (protection & PROT_WRITE) != 0 && !runtime::is_paging()) {
    add_traits(checked_range(address, bytes), trait::kWritable);
  }
  return result;
}

long advise(std::uintptr_t address, std::size_t bytes, int advice) {
  const PageRange pages = checked_range(address, bytes);
  const bool ours = runtime::may_manage(pages);
  if (ours && (discards(advice) || concerns_fork(advice))) {
    return runtime::submit({.kind = Kind::kAdvise, .pages = pages, .argument = advice});
  }
  if (ours && advice == kAdviseInstallGuard) return -EINVAL;  // As before Linux 6.13: callers use mprotect.
  const long result = raw::call(SYS_madvise, address, bytes, advice);
  if (ours && result == 0) take_hint(pages, advice);
  return result;
}

long advise_process(int process, const void* ranges, std::size_t count, int advice, unsigned flags) {
  // As before Linux 6.13: callers use madvise.
  const bool changes_contents = discards(advice) || concerns_fork(advice) || advice == kAdviseInstallGuard;
  if (runtime::is_managing() && changes_contents) return -EINVAL;
  return raw::call(SYS_process_madvise, process, ranges, count, advice, flags);
}

long lock(std::uintptr_t address, std::size_t bytes, unsigned flags) {
  // The kernel brings in the far pages by ordinary faults, and a locked page is never taken.
  const long result = raw::call(flags == 0 ? SYS_mlock : SYS_mlock2, address, bytes, flags);
  if (result == 0 && bytes > 0) add_traits(PageRange::covering(address, bytes), trait::kLocked);
  return result;
}

long unlock(std::uintptr_t address, std::size_t bytes) {
  const long result = raw::call(SYS_munlock, address, bytes);
  if (result == 0 && bytes > 0) drop_traits(PageRange::covering(address, bytes), trait::kLocked);
  return result;
}

long lock_all(int flags) {
  const long result = raw::call(SYS_mlockall, flags);
  if (result != 0) return result;
  future_is_locked.store((flags & MCL_FUTURE) != 0, std::memory_order_relaxed);
  if ((flags & MCL_CURRENT) != 0) add_traits(kAllPages, trait::kLocked);
  return 0;
}

long unlock_all() {
  const long result = raw::call(SYS_munlockall);
  future_is_locked.store(false, std::memory_order_relaxed);
  drop_traits(kAllPages, trait::kLocked);
  return result;
}

long attach_shared(int id, std::uintptr_t address, int flags) {
  if ((flags & SHM_REMAP) == 0 || !runtime::is_managing()) return raw::call(SYS_shmat, id, address, flags);
  runtime::Transaction transaction;
  const long result = raw::call(SYS_shmat, id, address, flags);
  shmid_ds segment{};
  if (!raw::failed(result) && raw::call(SYS_shmctl, id, IPC_STAT, &segment) == 0) {
    transaction.submit({.kind = Kind::kForget, .pages = PageRange::covering(result, segment.shm_segsz)});
  }
  return result;
}

void follow_break(std::uintptr_t before, std::uintptr_t after) {
  const Page old_end = round_up(before, kPageBytes) >> kPageShift;
  const Page new_end = round_up(after, kPageBytes) >> kPageShift;
  if (runtime::may_manage({new_end, old_end}))
    runtime::submit({.kind = Kind::kForget, .pages = {new_end, old_end}});
  const PageRange growth{old_end, new_end};
  if (growth.empty() || !runtime::is_managing()) return;
  if (growth.bytes() >= kLeastPagedBytes || runtime::may_manage(PageRange::single(old_end - 1))) {
    runtime::submit(adoption(growth, true, false));
  }
}

void resume_in_child() { future_is_locked.store(false, std::memory_order_relaxed); }

}  // namespace farheap::mappings

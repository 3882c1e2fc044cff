#include "preload/space/address_space.h"

#include <sys/mman.h>

#include "core/base/log.h"
#include "preload/guest/own_space.h"
#include "preload/guest/raw.h"
#include "preload/kernel/presence.h"
#include "preload/space/managed_filter.h"
#include "transport/os/system_error.h"

namespace farheap {

using Kind = Request::Kind;

void AddressSpace::begin_paging(Pager& pager, const Userfaultfd& faults) {
  pager_ = &pager;
  faults_ = &faults;
  own_space::keep_reserve();
  watch_again(kAllPages);
  ranges_.for_each(kAllPages, [this](ManagedRange managed) {
    if ((managed.traits & trait::kWritable) != 0) note_present(managed.pages);
  });
}

void AddressSpace::resume_in_child(const Userfaultfd* faults) {
  faults_ = faults;
  if (pager_ != nullptr) {
    watch_again(kAllPages);
    return check_far_pages_are_absent(kAllPages, "fork");
  }
  ranges_.for_each(kAllPages, [this](ManagedRange managed) {
    if ((managed.traits & trait::kDontFork) != 0) forget(managed.pages);
  });
  ranges_.change(kAllPages, 0, trait::kLocked);
}

// While the range was not watched, a touch of a far page was given zeros by the kernel. That takes a libc
// that touches more inside fork than we know of, or a thread that uses the target of an unfinished mremap.
void AddressSpace::check_far_pages_are_absent(PageRange range, const char* call) {
  constexpr Page kStretchPages = 1024;
  Page checked_until = 0;
  pager_->table().for_each(range, [&](Page page, const PageEntry& entry) {
    if (page < checked_until || entry.state != PageState::kFar) return;
    const PageRange stretch = ranges_.find(page)->pages.clipped_to({page, page + kStretchPages});
    checked_until = stretch.end;
    for_each_present(stretch, [&](PageRange run) {
      pager_->table().for_each(run, [call](Page present, const PageEntry& its_entry) {
        if (its_entry.state != PageState::kFar) return;
        fatal("the page at %#lx was touched inside %s before it could be fetched", present << kPageShift,
              call);
      });
    });
  });
}

PageRange AddressSpace::unsettled_for(const Request& request) const {
  switch (request.kind) {
    case Kind::kRemap:
      if (!pager_->is_settled(request.target)) return request.target;
      [[fallthrough]];
    case Kind::kAdopt:
    case Kind::kAdoptTouched:
    case Kind::kForget:
    case Kind::kUnmap:
    case Kind::kEvict:  // A page that the program has just touched may still count as arriving.
    case Kind::kAdvise: return pager_->is_settled(request.pages) ? PageRange{} : request.pages;
    default: return {};
  }
}

long AddressSpace::execute(const Request& request) {
  const PageRange pages = request.pages;
  switch (request.kind) {
    case Kind::kAdopt:
    case Kind::kAdoptTouched: adopt({pages, request.traits}, request.kind == Kind::kAdoptTouched); break;
    case Kind::kAdoptIfNew:
      if (!ranges_.first_in(pages)) adopt({pages, request.traits}, true);
      break;
    case Kind::kForget: forget(pages); break;
    case Kind::kUnmap: {
      const long result = raw::call(SYS_munmap, pages.address(), pages.bytes());
      if (result == 0) forget(pages);
      return result;
    }
    case Kind::kRemap: return remap(request);
    case Kind::kAdvise: return advise(pages, request.argument);
    case Kind::kAddTraits: change_traits(pages, request.traits, 0); break;
    case Kind::kDropTraits: change_traits(pages, 0, request.traits); break;
    case Kind::kPrefetch:
      if (pager_ != nullptr) pager_->prefetch(pages);
      break;
    case Kind::kPrefetchList:
      if (pager_ != nullptr) pager_->prefetch(request.list);
      break;
    case Kind::kFindAbsent:
      return static_cast<long>(pager_ != nullptr ? pager_->first_absent(pages) : pages.end);
    case Kind::kDemote:
    case Kind::kEvict:
      if (pager_ != nullptr) pager_->demote(pages, request.kind == Kind::kEvict);
      break;
    case Kind::kFreeze:
    case Kind::kFollowCredentials: break;
  }
  return 0;
}

void AddressSpace::adopt(ManagedRange managed, bool touched) {
  // Memory that cannot be watched stays ordinary memory.
  if (managed.pages.end > kPageLimit || (pager_ != nullptr && faults_->watch(managed.pages) != 0)) {
    return forget(managed.pages);
  }
  if (pager_ != nullptr) own_space::keep_reserve();
  pager_ != nullptr ? pager_->map(managed) : ranges_.add(managed);
  managed_filter::mark(managed.pages);
  if (touched && pager_ != nullptr) note_present(managed.pages);
}

void AddressSpace::forget(PageRange range) {
  pager_ != nullptr ? pager_->unmap(range) : ranges_.remove(range);
  managed_filter::unmark(range, ranges_);
}

void AddressSpace::change_traits(PageRange range, Traits set, Traits clear) {
  pager_ != nullptr ? pager_->change_traits(range, set, clear) : ranges_.change(range, set, clear);
}

void AddressSpace::note_present(PageRange range) {
  for_each_present(range, [this](PageRange run) { pager_->note_present(run); });
}

// Regions that touch are taken as one, since splitting a mapping would break the program's mremap.
template <typename Visit>
void AddressSpace::for_each_stretch(PageRange range, Visit visit) {
  PageRange joined;
  ranges_.for_each(range, [&](ManagedRange managed) {
    if (!joined.empty() && managed.pages.begin != joined.end) visit(std::exchange(joined, {}));
    joined = {joined.empty() ? managed.pages.begin : joined.begin, managed.pages.end};
  });
  if (!joined.empty()) visit(joined);
}

void AddressSpace::watch_again(PageRange range) {
  for_each_stretch(range, [this](PageRange stretch) { watch_or_forget(stretch); });
}

void AddressSpace::watch_or_forget(PageRange range) {
  const int error = faults_->watch(range);
  if (error == 0) return;
  bool holds_data = false;
  pager_->table().for_each(
      range, [&](Page, const PageEntry& entry) { holds_data |= entry.state != PageState::kResident; });
  if (holds_data) {
    fatal(
        "cannot watch the far memory at %#lx: %s; was it unmapped without libc, or is vm.max_map_count too "
        "low?",
        range.address(), describe_errno(error));
  }
  forget(range);
}

long AddressSpace::remap(const Request& request) {
  const long result = remap_in_kernel(request);
  if (!raw::failed(result)) follow_remap(request, static_cast<Page>(result) >> kPageShift);
  if (pager_ == nullptr || request.argument == 0) return result;
  restore_fork_marks(request.pages);
  if (!raw::failed(result)) restore_fork_marks(PageRange::covering(result, request.target.bytes()));
  return result;
}

void AddressSpace::restore_fork_marks(PageRange range) {
  ranges_.for_each(range, [](ManagedRange managed) {
    if ((managed.traits & trait::kDontFork) == 0) raw::advise(managed.pages, MADV_DOFORK);
    if ((managed.traits & trait::kWipeOnFork) == 0) raw::advise(managed.pages, MADV_KEEPONFORK);
  });
}

void AddressSpace::follow_remap(const Request& request, Page to) {
  const PageRange from = request.pages;
  const std::uint64_t kept = std::min(from.size(), request.target.size());
  const std::optional<ManagedRange> last = ranges_.find(from.begin + kept - 1);

  if (to != from.begin) {
    forget({to, to + kept});
    const PageRange moving{from.begin, from.begin + kept};
    pager_ != nullptr ? pager_->move(moving, to) : ranges_.copy(moving, to);
    ranges_.for_each({to, to + kept}, [](ManagedRange managed) { managed_filter::mark(managed.pages); });
    if ((request.argument & MREMAP_DONTUNMAP) == 0) forget(from);
  } else {
    forget({from.begin + kept, from.end});
  }
  const PageRange growth{to + kept, to + request.target.size()};
  forget(growth);
  if (last && !growth.empty()) {
    ranges_.add({growth, static_cast<Traits>(last->traits & ~(trait::kPinned | trait::kKernelUse))});
    managed_filter::mark(growth);
  }
  if (pager_ == nullptr) return;
  watch_again({to, growth.end});
  if (to == from.begin) return;
  watch_again(from);
  check_far_pages_are_absent({to, growth.end}, "mremap");
}

long AddressSpace::remap_in_kernel(const Request& request) {
  const PageRange from = request.pages;
  const std::uint64_t bytes = request.target.bytes();
  const auto call = [&](int flags) {
    return raw::call(SYS_mremap, from.address(), from.bytes(), bytes, flags, request.target.address());
  };
  if (pager_ == nullptr || !ranges_.first_in(from)) return call(request.argument);

  // The kernel would fill the growth of a locked mapping at once, and so wait for this very thread.
  const bool locked = bytes > from.bytes() && is_locked(from);
  if (locked) raw::call(SYS_munlock, from.address(), from.bytes());

  // A move ends the registration of the whole mapping that it lands in, so it must not merge there with a
  // watched neighbour. Two marks that no program uses together keep it apart.
  if (request.argument != 0) {
    for_each_stretch(from, [](PageRange stretch) {
      raw::advise(stretch, MADV_DONTFORK);
      raw::advise(stretch, MADV_WIPEONFORK);
    });
  }
  const long result = call(request.argument);
  if (locked && raw::failed(result)) raw::call(SYS_mlock2, from.address(), from.bytes(), MLOCK_ONFAULT);
  if (locked && !raw::failed(result)) raw::call(SYS_mlock2, result, bytes, MLOCK_ONFAULT);
  return result;
}

long AddressSpace::advise(PageRange range, int advice) {
  const long result = raw::advise(range, advice);
  // ENOMEM only says that a part was not mapped.
  if ((result == 0 || result == -ENOMEM) && advice != MADV_FREE) {
    follow_advice(range, advice);
    return result;
  }
  // The kernel stopped somewhere, and repeating the call piece by piece shows where. A lazily freed page
  // could change in a tray or come back from a node, so it is dropped at once.
  bool stopped = false;
  ranges_.for_each(range, [&](ManagedRange managed) {
    stopped = stopped || raw::advise(managed.pages, advice == MADV_FREE ? MADV_DONTNEED : advice) != 0;
    if (!stopped) follow_advice(managed.pages, advice);
  });
  return result;
}

void AddressSpace::follow_advice(PageRange range, int advice) {
  switch (advice) {
    case MADV_WIPEONFORK: return change_traits(range, trait::kWipeOnFork, 0);
    case MADV_KEEPONFORK: return change_traits(range, 0, trait::kWipeOnFork);
    case MADV_DONTFORK: return change_traits(range, trait::kDontFork, 0);
    case MADV_DOFORK: return change_traits(range, 0, trait::kDontFork);
    default:
      if (pager_ != nullptr) pager_->discard(range);
      change_traits(range, 0, trait::kKernelUse);
  }
}

}  // namespace farheap

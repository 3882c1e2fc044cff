// Takes the hints of <farheap.h>, on the program's threads.
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "core/paging/fetch/prefetcher.h"
#include "preload/guest/own_heap.h"
#include "preload/guest/raw.h"
#include "preload/runtime/runtime.h"
#include "transport/api/farheap.h"
#include "transport/api/hint_call.h"

namespace farheap {
namespace {

using Kind = Request::Kind;

constexpr std::uint64_t kAddressLimit = kPageLimit << kPageShift;
constexpr Page kPinStridePages = 512;

// A hint may name anything, even a range that wraps round.
struct Bytes {
  Bytes(const void* address, std::size_t size)
      : begin(std::min(reinterpret_cast<std::uintptr_t>(address), kAddressLimit)),
        end(begin + std::min(size, kAddressLimit - begin)) {}

  PageRange touched_pages() const { return PageRange::covering(begin, end - begin); }
  PageRange whole_pages() const { return {round_up(begin, kPageBytes) >> kPageShift, end >> kPageShift}; }

  std::uint64_t begin;
  std::uint64_t end;
};

bool is_paged(PageRange pages) { return runtime::is_paging() && runtime::may_manage(pages); }

void submit_if_paged(Kind kind, PageRange pages) {
  if (is_paged(pages)) runtime::submit({.kind = kind, .pages = pages});
}

// The pager reads the list from a copy, since it must never touch memory that can be paged.
void prefetch_list(std::span<const void* const> addresses) {
  if (!is_paged(kAllPages)) return;
  addresses = addresses.first(std::min(addresses.size(), Prefetcher::kMaxWindows));
  auto* const pages = static_cast<Page*>(fenced_heap::allocate(addresses.size() * sizeof(Page)));
  if (pages == nullptr) return;
  std::ranges::transform(addresses, pages, [](const void* address) { return pages_of(address, 0).begin; });
  runtime::submit({.kind = Kind::kPrefetchList, .list = {pages, addresses.size()}});
  fenced_heap::release(pages);
}

// What is left of `pages` from the first one that has been taken out.
PageRange from_first_absent(PageRange pages) {
  if (!is_paged(pages)) return {};
  return {static_cast<Page>(runtime::submit({.kind = Kind::kFindAbsent, .pages = pages})), pages.end};
}

// Waits for the pages as a read would, but passes over those that cannot be read.
void touch(PageRange pages) {
  if (raw::advise(pages, MADV_POPULATE_READ) == 0) return;
  for (Page page = pages.begin; page < pages.end; ++page)
    raw::advise(PageRange::single(page), MADV_POPULATE_READ);
}

// The mark is set even while there is no pager, for the one that may come.
void pin(PageRange pages) {
  if (!runtime::may_manage(pages)) return;
  runtime::submit({.kind = Kind::kAddTraits, .pages = pages, .traits = trait::kPinned});
  for (pages = from_first_absent(pages); !pages.empty(); pages = from_first_absent(pages)) {
    const PageRange stride = pages.clipped_to({pages.begin, pages.begin + kPinStridePages});
    runtime::submit({.kind = Kind::kPrefetch, .pages = stride});
    touch(stride);
    pages.begin = stride.end;
  }
}

void unpin(PageRange pages) {
  if (runtime::may_manage(pages))
    runtime::submit({.kind = Kind::kDropTraits, .pages = pages, .traits = trait::kPinned});
}

bool read_statistics(void* into, std::size_t size) {
  const Counters* const counters = runtime::counters();
  if (counters == nullptr) return false;
  const PagingCounters& paging = counters->paging;
  const farheap_statistics statistics{.local_limit_bytes = paging.local_limit_bytes.get(),
                                      .local_bytes = paging.local_bytes.get(),
                                      .local_peak_bytes = paging.local_peak_bytes.get(),
                                      .remote_bytes = counters->remote.remote_bytes.get(),
                                      .remote_peak_bytes = counters->remote.remote_peak_bytes.get(),
                                      .faults = paging.faults.get(),
                                      .major_faults = paging.major_faults.get(),
                                      .pages_fetched = paging.pages_fetched.get(),
                                      .pages_prefetched = paging.pages_prefetched.get(),
                                      .pages_evicted = paging.pages_evicted.get(),
                                      .pages_written = paging.pages_written.get(),
                                      .stall_ns = paging.stall_ns.get()};
  std::memcpy(into, &statistics, std::min(size, sizeof statistics));
  return true;
}

}  // namespace

FARHEAP_EXPORT(int, farheap_take_hint_v1, Hint hint, const void* address, std::size_t size) {
  const Bytes bytes{address, size};
  switch (hint) {
    case Hint::kPrefetch: submit_if_paged(Kind::kPrefetch, bytes.touched_pages()); break;
    case Hint::kPrefetchList: prefetch_list({static_cast<const void* const*>(address), size}); break;
    case Hint::kEvict: submit_if_paged(Kind::kEvict, bytes.whole_pages()); break;
    case Hint::kPin: pin(bytes.touched_pages()); break;
    case Hint::kUnpin: unpin(bytes.touched_pages()); break;
    case Hint::kIsAbsent: return from_first_absent(bytes.touched_pages()).empty() ? 0 : 1;
    case Hint::kReadStatistics: return read_statistics(const_cast<void*>(address), size) ? 1 : 0;
  }
  return 0;
}

}  // namespace farheap

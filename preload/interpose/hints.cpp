// Takes the hints of <farheap.h>, on the program's threads.
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "preload/attach/runtime.h"
#include "preload/base/raw.h"
#include "transport/api/farheap.h"
#include "transport/api/hint_call.h"

namespace farheap {
namespace {

using Kind = Call::Kind;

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

void submit(Kind kind, PageRange pages) {
  if (!pages.empty()) runtime::call({kind, 0, pages});
}

void prefetch_list(std::span<const void* const> addresses) {
  const std::uint32_t count = std::min(addresses.size(), SharedBlock::kMaxListPages);
  if (runtime::is_attached())
    runtime::Transaction{}.call({Kind::kPrefetchList, count}, addresses.first(count));
}

// What is left of `pages` from the first one that has been taken out.
PageRange from_first_absent(PageRange pages) {
  if (!runtime::is_attached() || pages.empty()) return {};
  return {static_cast<Page>(runtime::call({Kind::kFindAbsent, 0, pages})), pages.end};
}

// The mark is set even while there is no pager, for the one that may come.
void pin(PageRange pages) {
  runtime::change_traits(pages, trait::kPinned, 0);
  for (pages = from_first_absent(pages); !pages.empty(); pages = from_first_absent(pages)) {
    const PageRange stride = pages.clipped_to({pages.begin, pages.begin + kPinStridePages});
    submit(Kind::kPrefetch, stride);
    raw::touch(stride);
    pages.begin = stride.end;
  }
}

bool read_statistics(void* into, std::size_t size) {
  const PagingCounters* const counters = runtime::counters();
  if (counters == nullptr) return false;
  const PagingCounters& paging = *counters;
  const farheap_statistics statistics{.local_limit_bytes = paging.local_limit_bytes.get(),
                                      .local_bytes = paging.local_bytes.get(),
                                      .local_peak_bytes = paging.local_peak_bytes.get(),
                                      .remote_bytes = paging.remote_bytes.get(),
                                      .remote_peak_bytes = paging.remote_peak_bytes.get(),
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
    case Hint::kPrefetch: submit(Kind::kPrefetch, bytes.touched_pages()); break;
    case Hint::kPrefetchList: prefetch_list({static_cast<const void* const*>(address), size}); break;
    case Hint::kEvict: submit(Kind::kEvict, bytes.whole_pages()); break;
    case Hint::kPin: pin(bytes.touched_pages()); break;
    case Hint::kUnpin: runtime::change_traits(bytes.touched_pages(), 0, trait::kPinned); break;
    case Hint::kIsAbsent: return from_first_absent(bytes.touched_pages()).empty() ? 0 : 1;
    case Hint::kReadStatistics: return read_statistics(const_cast<void*>(address), size) ? 1 : 0;
  }
  return 0;
}

}  // namespace farheap

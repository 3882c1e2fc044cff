// The hints of <farheap.h>, which the preloaded library takes if it is there.
#include "transport/api/farheap.h"
#include "transport/api/hint_call.h"

#pragma weak farheap_take_hint_v1

namespace {

using farheap::Hint;

int give(Hint hint, const void* address, std::size_t size) {
  return farheap_take_hint_v1 != nullptr && size > 0 ? farheap_take_hint_v1(hint, address, size) : 0;
}

}  // namespace

void farheap_prefetch(const void* address, size_t bytes) { give(Hint::kPrefetch, address, bytes); }

void farheap_prefetch_list(const void* const* addresses, size_t count) {
  if (addresses != nullptr) give(Hint::kPrefetchList, addresses, count);
}

void farheap_evict(const void* address, size_t bytes) { give(Hint::kEvict, address, bytes); }
void farheap_pin(const void* address, size_t bytes) { give(Hint::kPin, address, bytes); }
void farheap_unpin(const void* address, size_t bytes) { give(Hint::kUnpin, address, bytes); }
int farheap_is_resident(const void* address, size_t bytes) {
  return give(Hint::kIsAbsent, address, bytes) == 0;
}

int farheap_read_statistics(farheap_statistics* statistics) {
  if (statistics == nullptr) return 0;
  *statistics = {};
  return give(Hint::kReadStatistics, statistics, sizeof *statistics);
}

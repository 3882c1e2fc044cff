#include "preload/agent/processes/calls.h"

#include <algorithm>
#include <cstring>

namespace farheap {
namespace {

constexpr Traits kProgramsTraits = trait::kOfContents | trait::kOfMapping;

// The fence keeps the compiler from reading the original again in place of the copy.
void copy_once(void* to, const void* from, std::size_t bytes) {
  std::memcpy(to, from, bytes);
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

}  // namespace

std::optional<Call> copy_call(const SharedBlock& block) {
  Call call;
  copy_once(&call, &block.call, sizeof call);
  call.pages = call.pages.clipped_to(kAllPages);
  if (call.pages.empty()) call.pages = {};
  const bool is_list = call.kind == Call::Kind::kPrefetchList;
  if (call.kind > Call::Kind::kDetach || (is_list && call.argument > SharedBlock::kMaxListPages))
    return std::nullopt;
  const bool has_traits = call.kind == Call::Kind::kAdopt || call.kind == Call::Kind::kAddTraits ||
                          call.kind == Call::Kind::kDropTraits;
  return has_traits && (call.argument & ~kProgramsTraits) != 0 ? std::nullopt : std::optional{call};
}

bool copy_report(const SharedBlock& block, std::size_t count, TakeReport& report) {
  CHECK(count <= TakeOrder::kMaxPages);
  copy_once(report.outcomes.data(), block.report.outcomes.data(), count * sizeof(Taken));
  copy_once(report.fingerprints.data(), block.report.fingerprints.data(), count * sizeof(Fingerprint));
  return std::ranges::all_of(std::span{report.outcomes}.first(count),
                             [](Taken outcome) { return outcome <= Taken::kChanged; });
}

std::optional<std::int64_t> take_hint(const Call& call, const SharedBlock& block, Pager& pager) {
  switch (call.kind) {
    case Call::Kind::kPrefetch: pager.prefetch(call.pages); return 0;
    case Call::Kind::kPrefetchList: {
      std::array<Page, SharedBlock::kMaxListPages> list;
      copy_once(list.data(), block.list.data(), call.argument * sizeof(Page));
      pager.prefetch(std::span{list}.first(call.argument));
      return 0;
    }
    case Call::Kind::kDemote:
    case Call::Kind::kEvict: pager.demote(call.pages, call.kind == Call::Kind::kEvict); return 0;
    case Call::Kind::kFindAbsent: return pager.first_absent(call.pages);
    default: return std::nullopt;
  }
}

}  // namespace farheap

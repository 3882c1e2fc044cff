#include "preload/agent/stats/probes.h"

#include <sys/sdt.h>

namespace farheap {
namespace {

// Each has an address and a number of pages.
class StaticProbes final : public Probes {
 public:
  void fault(Page page) const override { STAP_PROBE2(farheap, fault, page << kPageShift, 1); }
  void fetch(Page page) const override { STAP_PROBE2(farheap, fetch, page << kPageShift, 1); }
  void prefetch(Page first, std::size_t pages) const override {
    STAP_PROBE2(farheap, prefetch, first << kPageShift, pages);
  }
  void evict(PageRange run) const override { STAP_PROBE2(farheap, evict, run.address(), run.size()); }
  void free(PageRange range) const override { STAP_PROBE2(farheap, free, range.address(), range.size()); }
};

constinit const StaticProbes probes;

}  // namespace

const Probes& static_probes() { return probes; }

}  // namespace farheap

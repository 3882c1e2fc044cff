// Linked ahead of the agent's own parts, these make an agent that records. It evicts at random and fetches
// nothing ahead, so under a low limit its faults are the program's accesses, less those that follow closely
// on another of the same page. Each process gets a file in $FARHEAP_TRACES.
#include <err.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <deque>
#include <string>

#include "core/paging/fetch/prefetcher.h"
#include "tools/bench/replay/trace.h"

namespace farheap {
namespace {

class Recorder final : public Probes {
 public:
  Recorder() {
    std::string path = std::string{std::getenv("FARHEAP_TRACES")} + "/XXXXXX";
    file_ = mkstemp(path.data());
    if (file_ < 0) err(1, "cannot make %s", path.c_str());
  }
  virtual ~Recorder() = default;

  void fault(Page page) const override { add({.page = page}); }
  void free(PageRange range) const override {
    add({.page = range.begin, .freed_pages = std::min(range.size(), bench::TraceEvent::kMaxFreedPages)});
    if (range == kAllPages) flush();
  }
  void fetch(Page /*page*/) const override {}
  void prefetch(Page /*first*/, std::size_t /*pages*/) const override {}
  void evict(PageRange /*run*/) const override {}

 private:
  static constexpr std::size_t kEventsPerWrite = 512;

  void add(bench::TraceEvent event) const {
    events_.push_back(event);
    if (events_.size() == kEventsPerWrite) flush();
  }
  void flush() const {
    if (write(file_, events_.data(), events_.size() * sizeof events_[0]) < 0) err(1, "cannot write a trace");
    events_.clear();
  }

  int file_;
  mutable std::vector<bench::TraceEvent> events_;
};

}  // namespace

const Probes& static_probes() {
  static std::deque<Recorder> recorders;
  return recorders.emplace_back();
}

void ReturnRates::on_absence_ended(Kind /*kind*/, std::uint32_t /*ticks*/, double /*cost*/) {}
void ReturnRates::tick(std::uint64_t /*capacity*/) { rates_.fill(0); }

// NOLINTBEGIN(readability-convert-member-functions-to-static)
void Prefetcher::set_allowance(std::uint64_t /*pages*/, const Path& /*path*/) {}
Prefetcher::Verdict Prefetcher::on_fault(Page /*page*/, const ManagedRange& /*managed*/,
                                         std::uint32_t /*thread*/) {
  return {};
}
void Prefetcher::request(PageRange /*range*/) {}
bool Prefetcher::promote(Page /*page*/) { return false; }
void Prefetcher::advance(std::uint64_t /*max_pages*/, bool /*thread_waiting*/) {}
// NOLINTEND(readability-convert-member-functions-to-static)

}  // namespace farheap

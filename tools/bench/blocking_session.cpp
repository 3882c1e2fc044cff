// Turns the agent into the blocking baseline without a change to it: the linker sends its calls
// of Session::connect here, and the sessions that it gets open blocking channels.
#include <cstdlib>

#include "core/settings/text.h"
#include "tools/bench/blocking_channel.h"

namespace farheap::bench {
namespace {

// An agent is handed only the variables that have our prefix.
unsigned thread_count() {
  const char* const text = std::getenv("FARHEAP_BLOCKING_THREADS");
  const std::uint64_t count = parse_number(text != nullptr ? text : "").value_or(0);
  if (count == 0) fatal("set FARHEAP_BLOCKING_THREADS to the number of the baseline's threads");
  return count;
}

class BlockingSession final : public Session {
 public:
  explicit BlockingSession(std::unique_ptr<Session> real) : real_(std::move(real)) {}

  Result<std::unique_ptr<Channel>> open_channel(Instant deadline) override {
    return open_blocking_channel(*real_, thread_count(), deadline);
  }

  const NodeUrl& url() const override { return real_->url(); }
  const NodeStats& node() const override { return real_->node(); }
  Result<NodeStats> query_stats(Instant deadline) override { return real_->query_stats(deadline); }
  const std::string& bulletin() const override { return real_->bulletin(); }
  Result<RemoteArea> grant_slab(std::uint64_t bytes, Instant deadline) override {
    return real_->grant_slab(bytes, deadline);
  }
  void release(const RemoteArea& area) override { real_->release(area); }
  Status resume(Instant deadline) override { return real_->resume(deadline); }
  bool broken() const override { return real_->broken(); }
  int descriptor() const override { return real_->descriptor(); }
  std::optional<Notice> take_notice() override { return real_->take_notice(); }
  void set_leaving(bool leaving) override { real_->set_leaving(leaving); }
  Status goodbye(Instant deadline) override { return real_->goodbye(deadline); }
  Result<std::string> ask_extension(std::string_view request, Instant deadline) override {
    return real_->ask_extension(request, deadline);
  }

  // Paging needs no regions.
  Result<OpenedRegion> open_region(const RegionRequest&, Instant) override { return refusal(); }
  Status remove_region(std::string_view, Instant) override { return refusal(); }
  Status watch(const RemoteArea&, std::uint64_t, std::uint64_t, std::uint64_t) override { return refusal(); }
  void unwatch(std::uint64_t) override {}
  Status wake(const RemoteArea&) override { return refusal(); }

 private:
  static Status refusal() { return {Error::kUnsupported, "the blocking baseline only pages"}; }

  std::unique_ptr<Session> real_;
};

}  // namespace

decltype(Session::connect) connect_for_real __asm__("__real_" CONNECT_SYMBOL);
decltype(Session::connect) connect_blocking __asm__("__wrap_" CONNECT_SYMBOL);

Result<std::unique_ptr<Session>> connect_blocking(const NodeUrl& url, const SessionOptions& options,
                                                  Instant deadline) {
  auto session = connect_for_real(url, options, deadline);
  if (!session.ok()) return session;
  return {std::make_unique<BlockingSession>(std::move(*session))};
}

}  // namespace farheap::bench

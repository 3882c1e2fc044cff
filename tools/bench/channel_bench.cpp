// Moves pages over one tcp channel to a node in a child process, and prints what that cost as JSON.
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>

#include "tools/bench/baseline_policies.h"
#include "tools/bench/blocking_channel.h"
#include "tools/bench/setup.h"
#include "transport/os/clock.h"
#include "transport/server/node.h"

namespace farheap::bench {
namespace {

constexpr const char* kUsage = R"(usage:
  channel-bench MIB read|write [BLOCKING_THREADS]
  channel-bench MIB mixed calibrated|always
  channel-bench MIB mixed static|adaptive THRESHOLD MICROSECONDS)";

constexpr std::uint64_t kSlabBytes = 64 * kMiB;
constexpr std::uint64_t kSlabPages = kSlabBytes / kPageBytes;
constexpr std::size_t kBatchPages = 32;
constexpr std::size_t kBatchesInFlight = 4;
constexpr std::uint64_t kScatter = 7919;
constexpr Duration kThinkTime = std::chrono::microseconds{100};  // Between one demand read and the next.
constexpr Duration kPatience = std::chrono::seconds{30};
enum Tag : std::uint64_t { kInsideBatch, kEndOfBatch, kDemand };

struct Traffic {
  Opcode opcode = Opcode::kRead;
  std::uint64_t pages = 0;
  bool mixed = false;  // Batches are of scattered pages, not runs, and demand reads go among them.
};

double microseconds(Duration time) { return std::chrono::duration<double, std::micro>(time).count(); }

// One event loop, as in the pager, that keeps a few batches and at most one demand read in flight.
class Driver {
 public:
  Driver(Channel& channel, const RemoteArea& slab, const Traffic& traffic)
      : channel_(channel), slab_(slab), traffic_(traffic) {}

  void run() {
    if (traffic_.mixed) next_demand_ = monotonic_now();
    while (pages_done_ < traffic_.pages || demand_posted_) {
      if (monotonic_now() >= next_demand_) post_demand();
      while (pages_posted_ < std::min(traffic_.pages, pages_done_ + kBatchesInFlight * kBatchPages))
        post_batch();
      if (channel_.arm())
        wait_for(channel_.descriptor(), POLLIN, std::min(next_demand_, deadline_in(kPatience)));
      take_completions();
    }
    std::ranges::sort(latencies_);
  }

  double latency_us(double quantile) const {
    return microseconds(
        latencies_.at(static_cast<std::size_t>(quantile * static_cast<double>(latencies_.size()))));
  }

 private:
  Instruction transfer(Tag tag, Mark mark, std::uint64_t page, const Segment& segment) const {
    return {.tag = tag,
            .opcode = traffic_.opcode,
            .mark = mark,
            .area = slab_,
            .offset = page % kSlabPages * kPageBytes,
            .segments = {&segment, 1}};
  }

  void post_demand() {
    const Segment page{&buffer_[buffer_.size() - kPageBytes], kPageBytes};
    const Instruction read = transfer(kDemand, Mark::kUrgent, latencies_.size() * kScatter, page);
    demand_posted_ = monotonic_now();
    next_demand_ = kNever;
    CHECK(channel_.post({&read, 1}) == 1);
  }

  void post_batch() {
    std::byte* const frames = &buffer_[pages_posted_ % (kBatchesInFlight * kBatchPages) * kPageBytes];
    const std::size_t count = traffic_.mixed ? kBatchPages : 1;
    std::array<Segment, kBatchPages> segments;
    std::array<Instruction, kBatchPages> batch;
    for (std::size_t i = 0; i < count; ++i) {
      const bool last = i + 1 == count;
      const std::uint64_t page = traffic_.mixed ? (pages_posted_ + i) * kScatter : pages_posted_;
      segments[i] = {frames + i * kPageBytes, static_cast<std::uint32_t>(kBatchPages / count * kPageBytes)};
      batch[i] =
          transfer(last ? kEndOfBatch : kInsideBatch, last ? Mark::kBarrier : Mark::kNone, page, segments[i]);
    }
    CHECK(channel_.post({batch.data(), count}) == count);
    pages_posted_ += kBatchPages;
  }

  void take_completions() {
    std::array<Completion, kBatchesInFlight * kBatchPages + 1> completions;
    for (const Completion& completion : std::span{completions}.first(channel_.poll(completions))) {
      if (completion.error != Error::kNone) errx(1, "a transfer failed: %s", describe(completion.error));
      if (completion.tag == kEndOfBatch) pages_done_ += kBatchPages;
      if (completion.tag != kDemand) continue;
      const Instant now = monotonic_now();
      latencies_.push_back(now - *std::exchange(demand_posted_, std::nullopt));
      next_demand_ = now + kThinkTime;
    }
  }

  Channel& channel_;
  RemoteArea slab_;
  Traffic traffic_;
  std::vector<std::byte> buffer_{(kBatchesInFlight * kBatchPages + 1) * kPageBytes, std::byte{1}};
  std::uint64_t pages_posted_ = 0;
  std::uint64_t pages_done_ = 0;
  Instant next_demand_ = kNever;
  std::optional<Instant> demand_posted_;
  std::vector<Duration> latencies_;
};

struct NodeChild {
  NodeUrl url;
  clockid_t cpu_clock = 0;
};

// It ends with this process.
NodeChild start_node(const NotifyPolicyFactory& policy) {
  const NodeUrl anywhere{.scheme = Scheme::kTcp, .host = "127.0.0.1", .port = 0};
  std::array<int, 2> ready{};
  CHECK(pipe(ready.data()) == 0);
  const pid_t pid = fork();
  if (pid == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    const auto node =
        must(Node::create({.listen = {anywhere}, .capacity_bytes = kSlabBytes, .notify_policy = policy}));
    CHECK(write(ready[1], &node->urls().front().port, sizeof anywhere.port) == sizeof anywhere.port);
    node->run();
    _exit(0);
  }
  close(ready[1]);
  NodeChild child{anywhere};
  if (read(ready[0], &child.url.port, sizeof child.url.port) <= 0) errx(1, "the node did not start");
  CHECK(clock_getcpuclockid(pid, &child.cpu_clock) == 0);
  return child;
}

double read_clock_us(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return microseconds(std::chrono::seconds{time.tv_sec} + Duration{time.tv_nsec});
}

struct Reading {
  explicit Reading(const NodeChild& node) : node_cpu_us(read_clock_us(node.cpu_clock)) {
    getrusage(RUSAGE_SELF, &usage);
  }

  double wall_us = read_clock_us(CLOCK_MONOTONIC);
  double client_cpu_us = read_clock_us(CLOCK_PROCESS_CPUTIME_ID);
  double node_cpu_us;
  rusage usage{};
};

void measure(const Traffic& traffic, unsigned blocking_threads, const NotifyPolicyFactory& policy) {
  // Timers of a few microseconds are part of what is measured. The node inherits this.
  prctl(PR_SET_TIMERSLACK, 1);
  const NodeChild node = start_node(policy);
  const Instant deadline = deadline_in(kPatience);
  const auto session = must(Session::connect(node.url, {}, deadline));
  const RemoteArea slab = must(session->grant_slab(kSlabBytes, deadline));
  const auto channel =
      must(blocking_threads == 0 ? session->open_channel(deadline)
                                 : open_blocking_channel(*session, blocking_threads, deadline));
  Driver{*channel, slab, {Opcode::kWrite, kSlabPages}}.run();

  Driver driver{*channel, slab, traffic};
  const std::uint64_t notifications_before = must(session->query_stats(deadline_in(kPatience))).notifications;
  const Reading before{node};
  driver.run();
  const Reading after{node};
  const std::uint64_t notifications =
      must(session->query_stats(deadline_in(kPatience))).notifications - notifications_before;

  const auto pages = static_cast<double>(traffic.pages);
  std::printf("{");
  if (traffic.mixed)
    std::printf(R"("p50 µs": %f, "p99 µs": %f, )", driver.latency_us(0.5), driver.latency_us(0.99));
  std::printf(R"("MiB/s": %f, )", pages * kPageBytes / kMiB / (after.wall_us - before.wall_us) * 1e6);
  std::printf(R"("notifications/page": %f, )", static_cast<double>(notifications) / pages);
  std::printf(R"("wake-ups/page": %f, )",
              static_cast<double>(after.usage.ru_nvcsw - before.usage.ru_nvcsw) / pages);
  std::printf(R"("client CPU µs/page": %f, )", (after.client_cpu_us - before.client_cpu_us) / pages);
  std::printf("\"node CPU µs/page\": %f}\n", (after.node_cpu_us - before.node_cpu_us) / pages);
}

NotifyPolicyFactory policy_named(std::span<char*> words) {
  using Timer = Coalescing::Timer;
  const std::string_view name = words.empty() ? "" : words[0];
  if (name == "calibrated") return {};
  if (name == "always") return [] { return std::make_unique<Coalescing>(Timer::kFromFirst, 1, Duration{}); };
  if (words.size() != 3 || (name != "static" && name != "adaptive")) errx(2, "%s", kUsage);
  const Coalescing policy{name == "static" ? Timer::kFromFirst : Timer::kFromLatest, number_in(words[1]),
                          std::chrono::microseconds{number_in(words[2])}};
  return [policy] { return std::make_unique<Coalescing>(policy); };
}

void run(std::span<char*> words) {
  if (words.size() < 2 || number_in(words[0]) == 0) errx(2, "%s", kUsage);
  const std::uint64_t pages = number_in(words[0]) * kMiB / kPageBytes;
  const std::string_view mode = words[1];
  if (mode == "mixed") return measure({Opcode::kRead, pages, true}, 0, policy_named(words.subspan(2)));
  if (mode != "read" && mode != "write") errx(2, "%s", kUsage);
  measure({mode == "read" ? Opcode::kRead : Opcode::kWrite, pages},
          words.size() > 2 ? number_in(words[2]) : 0, {});
}

}  // namespace
}  // namespace farheap::bench

int main(int argc, char** argv) { farheap::bench::run({argv + 1, argv + argc}); }

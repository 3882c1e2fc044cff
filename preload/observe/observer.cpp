#include "preload/observe/observer.h"

#include <fcntl.h>

#include <algorithm>
#include <optional>

#include "core/stats/advice.h"
#include "core/stats/snapshot.h"
#include "preload/observe/job_budget.h"
#include "preload/observe/stats_page.h"
#include "transport/host/proc_files.h"
#include "transport/os/clock.h"
#include "transport/os/system_error.h"

namespace farheap {
namespace {

using std::chrono::milliseconds;

constexpr Duration kStepInterval = milliseconds{100};
constexpr Duration kJobStepInterval = milliseconds{20};
constexpr Duration kTransitionStepInterval = milliseconds{4};
constexpr Duration kAdviceInterval = milliseconds{1000};
// Once the counters have stood still this long, only an event brings another step.
constexpr Duration kRestAfter = milliseconds{1100};

struct ThreadCpu {
  clockid_t clock;
  std::uint64_t used_ns = 0;  // Kept, since the clock ends with its thread.
};

// All that belongs to one process, and that a fork child makes anew.
struct Watch {
  Watch(StatsPage own_page, Poller own_poller) : page(std::move(own_page)), poller(std::move(own_poller)) {}

  StatsPage page;
  Poller poller;
  Descriptor status_file{open("/proc/thread-self/status", O_RDONLY | O_CLOEXEC)};
  std::optional<JobBudget> job;
  std::vector<ThreadCpu> threads = {{CLOCK_THREAD_CPUTIME_ID}};
  ThrashWatch thrash;
  std::uint64_t activity = 0;
  Instant last_activity = monotonic_now();
  Instant next_advice = last_activity + kAdviceInterval;
};

class ProcessObserver final : public Observer {
 public:
  ProcessObserver(Settings settings, std::string command)
      : settings_(std::move(settings)), command_(std::move(command)) {}

  Status start();

  Counters& counters() override { return stats().counters; }
  int descriptor() const override { return watch_->poller.descriptor(); }
  Instant step(Instant now) override;
  std::uint64_t limit_bytes() const override;
  void count_cpu_of(clockid_t thread_clock) override { watch_->threads.push_back({thread_clock}); }
  void write_report() override;
  std::vector<int> descriptors_for_child() override;
  Status resume_in_child(std::vector<int> descriptors) override;

 private:
  PublishedStats& stats() const { return watch_->page.stats(); }

  Status make_watch();
  MemoryUse memory_use() const;
  void publish_cpu_time();
  Snapshot snapshot(Instant now);
  void advise(const Snapshot& snapshot);

  Settings settings_;  // `local_bytes` follows `farheap limit`.
  std::string command_;
  Descriptor report_;
  std::unique_ptr<Watch> watch_;
  // The rest passes to a fork child, which should not repeat its parent's warnings and may have no /proc.
  std::uint64_t local_bytes_at_fork_ = 0;
  std::uint64_t unmanaged_bytes_ = 0;
  bool warned_of_thrashing_ = false;
  bool warned_of_unmanaged_ = false;
};

Status ProcessObserver::start() {
  if (!settings_.report_file.empty()) {
    // Without O_NONBLOCK, a FIFO that nobody reads would hang the process.
    report_.reset(open(settings_.report_file.c_str(),
                       O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0666));
    if (!report_.valid()) {
      log_line("%s", system_failure("open FARHEAP_REPORT " + settings_.report_file).message().c_str());
    }
  }
  if (Status status = make_watch(); !status.ok() || !watch_->job) return status;
  Status status = watch_->job->join();
  if (status.ok()) watch_->job->step(memory_use(), monotonic_now());
  return status;
}

Status ProcessObserver::make_watch() {
  Result<Poller> poller = Poller::create();
  if (!poller.ok()) return poller.status();
  Result<StatsPage> page = StatsPage::create(settings_, command_);
  if (!page.ok()) return page.status();
  watch_ = std::make_unique<Watch>(std::move(*page), std::move(*poller));
  if (settings_.job_local_bytes != 0) watch_->job.emplace(settings_, watch_->poller);
  return watch_->poller.add(watch_->page.descriptor(), EPOLLIN, 0);
}

Instant ProcessObserver::step(Instant now) {
  Watch& watch = *watch_;
  settings_.local_bytes = watch.page.take_limit().value_or(settings_.local_bytes);
  stats().own_limit_bytes.set(settings_.local_bytes);
  const MemoryUse use = memory_use();
  stats().footprint_peak_bytes.raise_to(use.local_bytes + use.far_bytes);
  if (watch.job) watch.job->step(use, now);
  publish_cpu_time();
  if (now >= watch.next_advice) {
    watch.next_advice = now + kAdviceInterval;
    advise(snapshot(now));
  }

  const PagingCounters& paging = counters().paging;
  const std::uint64_t activity = use.faults + paging.pages_evicted.get() + paging.pages_fetched.get();
  // A smaller limit counts, since the job must be told once the pager has got down to it.
  const bool limit_is_pending = limit_bytes() < use.enforced_limit_bytes;
  if (std::exchange(watch.activity, activity) != activity || limit_is_pending) watch.last_activity = now;
  if (now - watch.last_activity >= kRestAfter) return kNever;
  if (!watch.job) return now + kStepInterval;
  return now + (watch.job->in_transition() ? kTransitionStepInterval : kJobStepInterval);
}

std::uint64_t ProcessObserver::limit_bytes() const {
  return watch_->job ? std::min(watch_->job->limit_bytes(), settings_.local_bytes) : settings_.local_bytes;
}

MemoryUse ProcessObserver::memory_use() const {
  const PagingCounters& paging = stats().counters.paging;
  return {.local_bytes = paging.local_bytes.get(),
          .far_bytes = paging.far_bytes.get(),
          .enforced_limit_bytes = paging.local_limit_bytes.get(),
          .ceiling_bytes = settings_.local_bytes,
          .faults = paging.faults.get()};
}

void ProcessObserver::publish_cpu_time() {
  std::uint64_t total_ns = 0;
  for (ThreadCpu& thread : watch_->threads) {
    if (timespec used{}; clock_gettime(thread.clock, &used) == 0) {
      thread.used_ns = (std::chrono::seconds{used.tv_sec} + Duration{used.tv_nsec}).count();
    }
    total_ns += thread.used_ns;
  }
  stats().pager_cpu_ns.raise_to(total_ns);
}

Snapshot ProcessObserver::snapshot(Instant now) {
  const std::optional<std::string> status = reread_proc_file(watch_->status_file.get());
  Snapshot taken = take_snapshot(stats(), getpid(), anonymous_bytes_in(status.value_or("")), now);
  if (!status) taken.unmanaged_bytes = unmanaged_bytes_;
  unmanaged_bytes_ = taken.unmanaged_bytes;
  return taken;
}

void ProcessObserver::advise(const Snapshot& snapshot) {
  const auto warn_once = [](bool& warned, const std::optional<std::string>& warning) {
    if (warning && !std::exchange(warned, true)) log_line("%s", warning->c_str());
  };
  if (!warned_of_thrashing_) warn_once(warned_of_thrashing_, watch_->thrash.observe(snapshot));
  warn_once(warned_of_unmanaged_, advise_on_unmanaged(snapshot));
}

void ProcessObserver::write_report() {
  publish_cpu_time();
  const Snapshot last = snapshot(monotonic_now());
  advise(last);
  if (!report_.valid()) return;
  // One write, so that the lines of processes that end together do not mix.
  const std::string line = to_json(last) + '\n';
  errno = ENOSPC;  // What a short write means.
  if (write(report_.get(), line.data(), line.size()) != static_cast<ssize_t>(line.size())) {
    log_line("%s", system_failure("write FARHEAP_REPORT " + settings_.report_file).message().c_str());
  }
}

std::vector<int> ProcessObserver::descriptors_for_child() {
  local_bytes_at_fork_ = counters().paging.local_bytes.get();
  std::vector<int> descriptors = watch_->job ? watch_->job->descriptors_for_child() : std::vector<int>{};
  if (report_.valid()) descriptors.push_back(report_.get());
  return descriptors;
}

Status ProcessObserver::resume_in_child(std::vector<int> descriptors) {
  if (report_.release() >= 0) {
    CHECK(!descriptors.empty());
    report_.reset(descriptors.back());
    descriptors.pop_back();
  }
  watch_->page.forget();
  watch_->poller.forget();
  watch_->status_file.release();
  if (watch_->job) watch_->job->forget();

  if (Status status = make_watch(); !status.ok() || !watch_->job) return status;
  std::vector<Descriptor> owned(descriptors.begin(), descriptors.end());
  Status status = watch_->job->inherit(std::move(owned), local_bytes_at_fork_);
  if (status.ok()) watch_->job->step(memory_use(), monotonic_now());
  return status;
}

}  // namespace

Result<std::unique_ptr<Observer>> Observer::create(const Settings& settings, const std::string& command) {
  auto observer = std::make_unique<ProcessObserver>(settings, command);
  if (Status status = observer->start(); !status.ok()) return status;
  return std::unique_ptr<Observer>(std::move(observer));
}

}  // namespace farheap

#include "preload/agent/job.h"

#include <fcntl.h>

#include <algorithm>
#include <thread>

#include "transport/host/userfaultfd_access.h"
#include "transport/os/clock.h"

namespace farheap {
namespace {

using std::chrono::milliseconds;

// Whoever started the agent calls at once.
constexpr Duration kPatienceForCaller = std::chrono::seconds{5};
constexpr Duration kPatienceForLastLines = milliseconds{1500};
constexpr Duration kPatienceForLeaving = milliseconds{1000};
// A pager thread's buffers count against the cap, and the program needs its cores.
constexpr std::uint64_t kBytesForEachThread = 512 * kMiB;
constexpr std::size_t kCoresForEachThread = 2;

constinit JobCommons* commons_for_log = nullptr;

template <typename Condition>
void await(Duration patience, Condition condition) {
  for (const Instant deadline = deadline_in(patience); !condition() && monotonic_now() < deadline;)
    std::this_thread::sleep_for(std::chrono::microseconds{200});
}

void await_lines() {
  await(kPatienceForLastLines, [] { return commons_for_log->messenger.is_idle(); });
}

// Each helper ends its program as the agent goes.
void end_after_fatal() {
  commons_for_log->published().has_said_why.set(1);
  await_lines();
  _exit(1);
}

}  // namespace

void Job::serve(Descriptor listener, const Result<Settings>& settings) {
  Result<Poller> poller = Poller::create();
  Result<Wakeup> closed = Wakeup::create();
  Result<SharedFile> statistics = SharedFile::create(kJobStatsFileName, sizeof(PublishedJob), false);
  if (!poller.ok() || !closed.ok() || !statistics.ok()) _exit(0);
  if (!poller->add(closed->descriptor(), EPOLLIN, token_for(Source::kWakeup, 0)).ok()) _exit(0);
  Job& job =
      *new Job{std::move(*poller), std::move(*closed), std::move(*statistics), std::move(listener), settings};
  commons_for_log = &job.commons_;
  set_log_sink(
      {.write = [](std::string_view line) { commons_for_log->messenger.say_to_audience(std::string{line}); },
       .end_process = end_after_fatal});
  while (job.turn()) continue;
  job.end();
}

Job::Job(Poller poller, Wakeup closed, SharedFile statistics, Descriptor listener,
         const Result<Settings>& settings)
    : poller_(std::move(poller)),
      closed_(std::move(closed)),
      commons_{.statistics = std::move(statistics),
               .device = Descriptor{open(kUserfaultfdDevice, O_RDWR | O_CLOEXEC)},
               .shares_pagemaps = give_up_physical_addresses()},
      settings_(settings),
      budget_(settings.ok() ? *settings : Settings{}, commons_.published()),
      spare_(dup(STDIN_FILENO)),
      last_call_(monotonic_now()) {
  fcntl(listener.get(), F_SETFL, O_NONBLOCK);
  listener_ = Watched{poller_, std::move(listener), token_for(Source::kListener, kAgentListener)};
  sched_getaffinity(0, sizeof cores_, &cores_);
  if (!settings.ok()) return;
  PublishedJob& published = commons_.published();
  settings->job_id.copy(published.id.data(), published.id.size() - 1);
  published.limit_bytes = settings->job_local_bytes;
}

// False once the job is over.
bool Job::turn() {
  const Instant deadline = last_call_ + kPatienceForCaller;
  const bool expects_caller = (!has_had_caller_ || !callers_.empty()) && monotonic_now() < deadline;
  if (!expects_caller && commons_.open_processes.load() == 0) return false;
  std::array<epoll_event, 64> events;
  for (const epoll_event& event : poller_.wait(events, expects_caller ? deadline : kNever)) {
    const std::uint64_t id = id_in(event.data.u64);
    switch (source_in(event.data.u64)) {
      case Source::kListener: accept_callers(static_cast<int>(id)); break;
      case Source::kCaller: hear_caller(id); break;
      default: closed_.clear(); break;
    }
  }
  std::erase_if(other_listeners_, [](const Listener& listener) { return listener.family.expired(); });
  return true;
}

std::size_t Job::most_threads() const {
  if (settings_->threads != 0) return settings_->threads;
  const std::size_t cores = std::min<std::size_t>(CPU_COUNT(&cores_), cpu_quota_.value_or(SIZE_MAX));
  return std::clamp<std::size_t>(cores / kCoresForEachThread, 1, PublishedJob::kMaxThreads);
}

bool Job::may_add_pager_thread() const {
  const bool has_memory =
      settings_->threads != 0 || threads_.size() < budget_.most_bytes() / kBytesForEachThread;
  return threads_.empty() || (threads_.size() < most_threads() && has_memory);
}

// A family stays with its thread, whose store has its slots. So it gets one to itself while there can be
// more.
Result<PagerThread*> Job::thread_for(const ProcessView& view, const std::string& client_name) {
  // A launcher may have bound the process that started the agent to one core.
  if (cpu_set_t allowed; sched_getaffinity(view.pid(), sizeof allowed, &allowed) == 0)
    CPU_OR(&cores_, &cores_, &allowed);
  commons_.threads.most = most_threads();
  PagerThread* idlest = nullptr;
  std::size_t fewest = SIZE_MAX;
  for (PagerThread* thread : threads_) {
    const std::size_t count = thread->visit([&] {
      thread->end_program(view.pid());
      thread->set_cores(cores_);
      return thread->open_processes();
    });
    if (count < fewest) idlest = thread, fewest = count;
  }
  if (fewest == 0 || !may_add_pager_thread()) return idlest;
  Result<PagerThread*> added =
      PagerThread::start({threads_.size(), commons_, budget_, *settings_, client_name, closed_});
  if (!added.ok()) return idlest != nullptr ? idlest : added;
  (*added)->visit([&] { (*added)->set_cores(cores_); });
  threads_.push_back(*added);
  commons_.published().thread_count.set(threads_.size());
  return added;
}

// Whoever calls from now on finds no agent, and starts one.
void Job::end() {
  listener_ = {};
  other_listeners_.clear();
  callers_.clear();
  for (PagerThread* thread : threads_) thread->visit([thread] { thread->leave(); });
  await(kPatienceForLeaving, [this] { return std::ranges::all_of(threads_, &PagerThread::has_left); });
  await_lines();
  _exit(0);
}

}  // namespace farheap

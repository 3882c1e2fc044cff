#include "preload/agent/job.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>

#include <algorithm>
#include <thread>

#include "transport/host/userfaultfd_access.h"
#include "transport/os/clock.h"

namespace farheap {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

constexpr Duration kTick = milliseconds{50};
// The first closes a quiet process's buffers, and a later one gives them up.
constexpr unsigned kQuietTicks = 3;
constexpr Duration kSecond = milliseconds{1000};
// While pages come and go: needs change, and the job's room is used up.
constexpr Duration kBusyPlan = milliseconds{5};
constexpr Duration kPlanWithoutRoom = microseconds{500};
constexpr std::int64_t kLowRoomPages = 2 * FetchBatch::kMaxPages;
// Less shared memory than this is within the budget's margin.
constexpr std::uint64_t kHarmlessSharedBytes = kMiB;
// Whoever started the agent calls at once.
constexpr Duration kPatienceForCaller = std::chrono::seconds{5};
constexpr Duration kPatienceForLastLines = milliseconds{1500};

constinit Messenger* messenger_for_log = nullptr;
constinit PublishedJob* job_for_log = nullptr;

void await_lines(const Messenger& messenger, Duration patience) {
  for (const Instant deadline = deadline_in(patience); !messenger.is_idle() && monotonic_now() < deadline;)
    std::this_thread::sleep_for(microseconds{200});
}

// Each helper ends its program as the agent goes.
void end_after_fatal() {
  job_for_log->has_said_why.set(1);
  await_lines(*messenger_for_log, kPatienceForLastLines);
  _exit(1);
}

bool has_several_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) != 0 || CPU_COUNT(&cores) > 1;
}

}  // namespace

void Job::serve(Descriptor listener, const Result<Settings>& settings) {
  Result<Poller> poller = Poller::create();
  Result<SharedFile> statistics = SharedFile::create(kJobStatsFileName, sizeof(PublishedJob), false);
  if (!poller.ok() || !statistics.ok()) _exit(0);
  Job& job = *new Job{std::move(*poller), std::move(*statistics), std::move(listener), settings};
  messenger_for_log = &job.messenger;
  job_for_log = &job.shown();
  set_log_sink({.write = [](std::string_view line) { messenger_for_log->say_to_audience(std::string{line}); },
                .end_process = end_after_fatal});
  for (;;) {
    if (!job.turn()) job.idle();
  }
}

Job::Job(Poller own_poller, SharedFile own_statistics, Descriptor listener, const Result<Settings>& settings)
    : JobContext(std::move(own_poller), std::move(own_statistics)),
      settings_(settings),
      spare_(dup(STDIN_FILENO)),
      last_call_(monotonic_now()),
      caps_(settings.ok() ? *settings : Settings{}),
      next_second_(last_call_ + kSecond),
      may_spin_(has_several_cores()) {
  fcntl(listener.get(), F_SETFL, O_NONBLOCK);
  listener_ = Watched{poller, std::move(listener), token_for(Source::kListener, kAgentListener)};
  device.reset(open(kUserfaultfdDevice, O_RDWR | O_CLOEXEC));
  shares_pagemaps = give_up_physical_addresses();
  new (&shown()) PublishedJob;
  if (!settings.ok()) return;
  settings->job_id.copy(shown().id.data(), shown().id.size() - 1);
  shown().limit_bytes = settings->job_local_bytes;
}

Instant Job::now() { return monotonic_now(); }

template <typename Visit>
void Job::for_each_served(Visit visit) {
  for (auto& [id, member] : members_) {
    if (member.process->is_served()) visit(member);
  }
}

// The phases are those of pager.h. A fork adds to the active processes on the way.
bool Job::turn() {
  bool busy = take_events();
  const Instant start = now();
  for (std::size_t index = 0; index < active_.size(); ++index)  // NOLINT(modernize-loop-convert)
    busy |= members_.at(active_[index]).process->request(start);
  busy |= transfers != nullptr && transfers->deliver(start);
  for (const std::uint64_t id : active_) busy |= members_.at(id).process->complete();
  has_worked_since_plan_ |= busy;
  has_worked_ |= busy;
  if (busy && next_tick_ == kNever) next_tick_ = start + kTick;
  keep_house(start);
  retire_idle(start);
  if (is_over(start)) end();
  return busy || next_turn_ <= start || (remote_ != nullptr && remote_->store().next_deadline() <= start);
}

bool Job::take_events() {
  std::array<epoll_event, 64> events;
  const int count = epoll_wait(poller.descriptor(), events.data(), events.size(), 0);
  bool has_news = false;
  has_fault_event_ = false;
  for (const epoll_event& event : std::span{events}.first(std::max(count, 0))) {
    const auto source = static_cast<Source>(event.data.u64 & 0xff);
    const std::uint64_t id = event.data.u64 >> 8;
    // Faults that cannot be read yet are no work, and the helper that is in the way may need this core.
    (source == Source::kFaults ? has_fault_event_ : has_news) = true;
    if (source == Source::kListener) {
      accept_callers(static_cast<int>(id));
    } else if (source == Source::kCaller) {
      hear_caller(id);
    } else if (const auto found = members_.find(id); found != members_.end()) {
      found->second.process->on_ready(source);
      activate(found->second);
    }
  }
  return has_news;
}

void Job::activate(Member& member) {
  if (!std::exchange(member.is_active, true)) active_.push_back(member.process->id());
}

void Job::retire_idle(Instant now) {
  next_turn_ = std::exchange(has_changed_limits_, false) ? now : kNever;
  std::erase_if(active_, [&](std::uint64_t id) {
    Member& member = members_.at(id);
    const std::optional<Instant> next = member.process->next_turn(now);
    next_turn_ = std::min(next_turn_, next.value_or(kNever));
    const bool is_over = member.process->is_over();
    member.is_active = next.has_value();
    if (is_over) members_.erase(id);
    return is_over || !next;
  });
}

void Job::keep_house(Instant now) {
  const bool is_short = room.free_pages < std::max(granted_pages_ / 2, kLowRoomPages) && !active_.empty();
  if (is_short || (has_worked_since_plan_ && caps_.is_tight()))
    next_plan_ = std::min(next_plan_, last_plan_ + (is_short ? kPlanWithoutRoom : kBusyPlan));
  if (now >= next_plan_) plan_now();
  const bool is_tick = now >= next_tick_;
  const bool is_second = now >= next_second_;
  if (!caps_.take_news() && !is_tick && !is_second) return;
  const std::uint64_t activity = is_tick ? share_out_cpu_time() : 0;
  if (is_tick) {
    quiet_ticks_ = activity != 0 ? 0 : quiet_ticks_ + 1;
    next_tick_ = quiet_ticks_ < kQuietTicks ? now + kTick : kNever;
  }
  if (is_second) next_second_ = now + kSecond;
  for_each_served([&](Member& member) {
    member.process->survey();
    if (is_tick) member.process->tick();
    if (is_second) member.process->each_second();
    activate(member);
  });
  has_changed_limits_ = true;
  if (is_tick && activity != 0) next_plan_ = now;
}

void Job::on_claims_changed() {
  // A process that starts may be over its share already.
  next_plan_ = std::min(next_plan_, caps_.is_tight() || granted_pages_ == 0 ? Instant{} : now() + kTick);
  choose_audience();
}

void Job::plan_now() {
  const Instant start = last_plan_ = now();
  uses_.clear();
  shared_bytes_ = 0;
  for_each_served([&](Member& member) {
    uses_.push_back(member.process->use(start));
    shared_bytes_ += member.process->shared_bytes();
  });
  const Allowance& allowance = caps_.plan(start, uses_, shown());
  cap_room_bytes_ = allowance.cap_room_bytes;
  std::size_t index = 0;
  for_each_served([&](Member& member) {
    member.process->set_limit(allowance.limit_bytes[index++]);
    member.process->throttle(must_throttle(0));
    if (!member.process->has_work()) return;
    activate(member);
    has_changed_limits_ = true;
  });
  room.free_pages = granted_pages_ = allowance.free_bytes / static_cast<std::int64_t>(kPageBytes);
  next_plan_ = start + allowance.good_for;
  has_worked_since_plan_ = false;
  if (remote_ != nullptr) remote_->set_process_count(uses_.size());
  choose_audience();
}

bool Job::must_throttle(std::uint64_t more_shared_bytes) const {
  const std::uint64_t bytes = shared_bytes_ + more_shared_bytes;
  return bytes > kHarmlessSharedBytes && static_cast<std::int64_t>(bytes) > cap_room_bytes_;
}

// What concerns the whole job is said once, to the process that has most at stake.
void Job::choose_audience() {
  Process* largest = nullptr;
  const auto footprint = [](Process* process) {
    const PagingCounters& paging = process->observer().stats().paging;
    return paging.local_bytes.get() + paging.far_bytes.get();
  };
  for_each_served([&](Member& member) {
    if (largest == nullptr || footprint(member.process.get()) > footprint(largest))
      largest = member.process.get();
  });
  messenger.set_audience(largest != nullptr ? largest->observer().voice() : nullptr);
}

std::uint64_t Job::share_out_cpu_time() {
  std::uint64_t total = 0;
  for (const auto& [id, member] : members_) total += member.process->activity() - member.activity;
  timespec used{};
  if (total == 0 || clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used) != 0) return total;
  const std::uint64_t used_ns = (std::chrono::seconds{used.tv_sec} + Duration{used.tv_nsec}).count();
  const std::uint64_t each_ns = (used_ns - std::exchange(cpu_ns_, used_ns)) / total;
  for (auto& [id, member] : members_) {
    const std::uint64_t activity = member.process->activity();
    member.process->observer().add_agent_cpu(each_ns * (activity - std::exchange(member.activity, activity)));
  }
  return total;
}

void Job::idle() {
  if (const Instant start = now(); may_spin_ && has_worked_ && spin_gauge_.should_spin(start)) {
    bool found_work = false;
    // The thread that we wait for may have been woken on this very core.
    do sched_yield();
    while (!(found_work = turn()) && now() < start + SpinGauge::kSpin);
    spin_gauge_.on_spin(start, now(), found_work);
    if (found_work) return;
  }
  has_worked_ = false;
  if (remote_ != nullptr && !remote_->arm()) return;
  Instant deadline = std::min({next_turn_, next_plan_, next_tick_, next_second_});
  if (remote_ != nullptr) deadline = std::min(deadline, remote_->store().next_deadline());
  std::array<pollfd, 2> sources{
      {{.fd = poller.descriptor(), .events = POLLIN},
       {.fd = remote_ != nullptr ? remote_->data_descriptor() : -1, .events = POLLIN}}};
  const timespec left = time_until(deadline);
  // Faults that wait for the helper keep the poller readable.
  if (has_fault_event_) sched_yield();
  if (ppoll(sources.data(), sources.size(), &left, nullptr) > 0) shown().pager_wakeups.add();
}

bool Job::is_over(Instant now) const {
  if (!std::ranges::all_of(members_, [](const auto& entry) { return entry.second.process->is_closed(); }))
    return false;
  return (has_had_caller_ && callers_.empty()) || now - last_call_ > kPatienceForCaller;
}

// Whoever calls from now on finds no agent, and starts one.
void Job::end() {
  listener_ = {};
  callers_.clear();
  for (const auto& [id, member] : members_) member.process->disarm();
  if (remote_ != nullptr) remote_->leave();
  await_lines(messenger, kPatienceForLastLines);
  _exit(0);
}

}  // namespace farheap

#include "preload/agent/pager_thread.h"

#include <poll.h>

#include <algorithm>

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
// A thread that waits for a read over a longer one sleeps.
constexpr Duration kLongestPathToPoll = microseconds{150};
constexpr int kSearchSteps = 4;
constexpr std::size_t kMaxProcesses = 16384;
constexpr std::size_t kStackBytes = kMiB;

}  // namespace

Result<PagerThread*> PagerThread::start(const Setup& setup) {
  Result<Poller> poller = Poller::create();
  if (!poller.ok()) return poller.status();
  Result<Wakeup> wakeup = Wakeup::create();
  if (!wakeup.ok()) return wakeup.status();
  if (Status added = poller->add(wakeup->descriptor(), EPOLLIN, token_for(Source::kWakeup, 0)); !added.ok())
    return added;
  Result<Mapping> frames = Mapping::anonymous(TransferPool::kFrames * kPageBytes);
  if (!frames.ok()) return frames.status();
  RemoteCounters& counters = setup.commons.published().threads[setup.index];
  Result<std::unique_ptr<Remote>> remote = Remote::create({&setup.settings, &counters, setup.client_name});
  if (!remote.ok()) return remote.status();
  std::unique_ptr<PagerThread> made{
      new PagerThread{setup, std::move(*poller), std::move(*wakeup), std::move(*frames), std::move(*remote)}};
  const std::lock_guard lock{made->mutex_};  // It takes no turn before it has its place in the budget.
  const Status status = made->thread_.start("farheap-pager", kStackBytes, [&own = *made] { own.run(); });
  if (!status.ok()) return status;
  setup.budget.add_thread(made->wakeup_);
  return made.release();
}

PagerThread::PagerThread(const Setup& setup, Poller own_poller, Wakeup wakeup, Mapping frames,
                         std::unique_ptr<Remote> remote)
    : JobContext(setup.commons, std::move(own_poller), remote->store(), frames.bytes()),
      index_(setup.index),
      budget_(setup.budget),
      closed_(setup.closed),
      wakeup_(std::move(wakeup)),
      frames_(std::move(frames)),
      remote_(std::move(remote)),
      team_(commons.threads, commons.published().threads[index_].workers),
      next_second_(monotonic_now() + kSecond) {}

void PagerThread::run() {
  const std::lock_guard lock{mutex_};
  Workers::current = &team_;
  while (!is_leaving_) {
    if (const std::optional<cpu_set_t> cores = std::exchange(new_cores_, std::nullopt)) {
      cpu_set_t own;
      if (sched_getaffinity(0, sizeof own, &own) == 0 && !CPU_EQUAL(&own, &*cores)) {
        sched_setaffinity(0, sizeof own, &*cores);
        team_.set_cores(*cores);
      }
      may_spin_ = CPU_COUNT(&*cores) != 1;
    }
    if (!turn()) idle();
    let_visitors_in();
  }
  for (const auto& [id, member] : members_) member.process->disarm();
  remote_->leave();
  has_left_.store(true, std::memory_order_release);
}

// A lock that is taken again at once would never be theirs.
void PagerThread::let_visitors_in() {
  if (visitors_.load(std::memory_order_relaxed) == 0) return;
  mutex_.unlock();
  while (visitors_.load(std::memory_order_relaxed) != 0) sched_yield();
  mutex_.lock();
}

std::size_t PagerThread::open_processes() const {
  return std::ranges::count_if(members_, [](const auto& entry) { return entry.second.process->is_open(); });
}

Process* PagerThread::holder_of(const Ticket& ticket) {
  for (auto& [id, member] : members_) {
    if (!member.process->has_ticket(ticket)) continue;
    activate(member);
    wakeup_.signal();
    return member.process.get();
  }
  return nullptr;
}

Result<Process*> PagerThread::add_first_of(std::shared_ptr<Family> family) {
  wakeup_.signal();
  return add(std::move(family), nullptr);
}

void PagerThread::end_program(pid_t pid) {
  wakeup_.signal();
  for (auto& [id, member] : members_) {
    if (member.process->is_running_as(pid)) member.process->on_program_ended(), activate(member);
  }
}

Result<Process*> PagerThread::add(std::shared_ptr<Family> family, const Process* parent) {
  if (members_.size() == kMaxProcesses)
    return Status{Error::kBusy, format_text("a pager thread serves at most %zu processes", kMaxProcesses)};
  const std::uint64_t id = ++last_id_;
  Result<std::unique_ptr<Process>> process = Process::create(*this, id, std::move(family), parent);
  if (!process.ok()) return process.status();
  commons.open_processes.fetch_add(1);
  Member& member = members_[id] = {std::move(*process)};
  activate(member);
  return member.process.get();
}

Instant PagerThread::now() { return monotonic_now(); }

template <typename Visit>
void PagerThread::for_each_served(Visit visit) {
  for (auto& [id, member] : members_) {
    if (member.process->is_served()) visit(member);
  }
}

// The phases are those of pager.h. A fork adds to the active processes on the way.
bool PagerThread::turn() {
  bool busy = take_events();
  const Instant start = now();
  for (std::size_t index = 0; index < active_.size(); ++index)  // NOLINT(modernize-loop-convert)
    busy |= members_.at(active_[index]).process->request(start);
  busy |= transfers.deliver(start);
  for (const std::uint64_t id : active_) busy |= members_.at(id).process->complete();
  has_worked_since_plan_ |= busy;
  has_worked_ |= busy;
  if (busy && next_tick_ == kNever) next_tick_ = start + kTick;
  keep_house(start);
  retire_idle(start);
  return busy || next_turn_ <= start || remote_->store().next_deadline() <= start;
}

bool PagerThread::take_events() {
  std::array<epoll_event, 64> events;
  const int count = epoll_wait(poller.descriptor(), events.data(), events.size(), 0);
  // A thread that has slept with no timer must not act on an old plan.
  if (count > 0 && index_ != 0 && next_plan_ == kNever && now() > last_plan_ + plan_.good_for) plan();
  bool has_news = false;
  has_fault_event_ = false;
  for (const epoll_event& event : std::span{events}.first(std::max(count, 0))) {
    const Source source = source_in(event.data.u64);
    // Faults that cannot be read yet are no work, and the helper that is in the way may need this core.
    (source == Source::kFaults ? has_fault_event_ : has_news) = true;
    if (source == Source::kWakeup) {
      wakeup_.clear();
      if (budget_.has_asked(index_)) next_plan_ = {};
    } else if (const auto found = members_.find(id_in(event.data.u64)); found != members_.end()) {
      found->second.process->on_ready(source);
      if (source == Source::kFaults) last_faulter_ = found->first;
      activate(found->second);
    }
  }
  return has_news;
}

void PagerThread::activate(Member& member) {
  if (!std::exchange(member.is_active, true)) active_.push_back(member.process->id());
}

void PagerThread::retire_idle(Instant now) {
  next_turn_ = std::exchange(has_changed_limits_, false) ? now : kNever;
  std::erase_if(active_, [&](std::uint64_t id) {
    Member& member = members_.at(id);
    const std::optional<Instant> next = member.process->next_turn(now);
    next_turn_ = std::min(next_turn_, next.value_or(kNever));
    const bool is_over = member.process->is_over();
    member.is_active = next.has_value();
    if (!member.process->is_open() && !std::exchange(member.is_closed, true)) {
      commons.open_processes.fetch_sub(1);
      closed_.signal();
    }
    if (is_over) members_.erase(id);
    return is_over || !next;
  });
}

void PagerThread::keep_house(Instant now) {
  const bool is_short = room.free_pages < std::max(plan_.free_pages / 2, kLowRoomPages) && !active_.empty();
  if (is_short || (has_worked_since_plan_ && budget_.is_tight()))
    next_plan_ = std::min(next_plan_, last_plan_ + (is_short ? kPlanWithoutRoom : kBusyPlan));
  if (now >= next_plan_) plan();
  const bool is_tick = now >= next_tick_;
  const bool is_second = now >= next_second_;
  if (!std::exchange(plan_.has_news, false) && !is_tick && !is_second) return;
  const std::uint64_t activity = is_tick ? share_out_cpu_time() : 0;
  if (is_tick) {
    team_.review(now, activity != 0);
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

void PagerThread::on_claims_changed() {
  claims_.have_changed = true;
  // A process that starts may be over its share already.
  next_plan_ = std::min(next_plan_, budget_.is_tight() || plan_.free_pages == 0 ? Instant{} : now() + kTick);
  choose_audience();
}

void PagerThread::plan_now() {
  claims_.have_changed = true;
  plan();
}

void PagerThread::plan() {
  const Instant start = last_plan_ = now();
  claims_.uses.clear();
  claims_.shared_bytes = 0;
  for_each_served([&](Member& member) {
    claims_.uses.push_back(member.process->use(start));
    claims_.shared_bytes += member.process->shared_bytes();
  });
  budget_.plan(index_, start, claims_, plan_);
  claims_.have_changed = false;
  std::size_t index = 0;
  for_each_served([&](Member& member) {
    member.process->set_limit(plan_.limit_bytes[index++]);
    member.process->throttle(must_throttle(0));
    if (!member.process->has_work()) return;
    activate(member);
    has_changed_limits_ = true;
  });
  room = {.free_pages = plan_.free_pages, .is_shared = must_throttle(0)};
  tier.ceiling_bytes =
      std::max<std::int64_t>(static_cast<std::int64_t>(tier.used_bytes) + plan_.tier_growth_bytes, 0);
  // The first thread watches the caps for all, and wakes another when that must act.
  next_plan_ = index_ == 0 || has_worked_since_plan_ ? start + plan_.good_for : kNever;
  has_worked_since_plan_ = false;
  remote_->set_process_count(claims_.uses.size());
  choose_audience();
}

// What concerns the whole job is said once, to the process that has most at stake.
void PagerThread::choose_audience() {
  Process* largest = nullptr;
  const auto footprint = [](Process* process) {
    const PagingCounters& paging = process->observer().stats().paging;
    return paging.local_bytes.get() + paging.far_bytes.get();
  };
  for_each_served([&](Member& member) {
    if (largest == nullptr || footprint(member.process.get()) > footprint(largest))
      largest = member.process.get();
  });
  largest != nullptr
      ? commons.messenger.propose_audience(index_, footprint(largest), largest->observer().voice())
      : commons.messenger.propose_audience(index_, 0, nullptr);
}

std::uint64_t PagerThread::share_out_cpu_time() {
  std::uint64_t total = 0;
  for (const auto& [id, member] : members_) total += member.process->activity() - member.activity;
  timespec used{};
  if (total == 0 || clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used) != 0) return total;
  const std::uint64_t used_ns = (std::chrono::seconds{used.tv_sec} + Duration{used.tv_nsec}).count();
  const std::uint64_t each_ns = commons.take_cpu_ns(used_ns) / total;
  for (auto& [id, member] : members_) {
    const std::uint64_t activity = member.process->activity();
    member.process->observer().add_agent_cpu(each_ns * (activity - std::exchange(member.activity, activity)));
  }
  return total;
}

// A fault that comes meanwhile waits, so this is brief.
void PagerThread::search_ahead() {
  const auto found = members_.find(last_faulter_);
  for (int step = 0; found != members_.end() && step < kSearchSteps && found->second.process->search_ahead();)
    ++step;
}

void PagerThread::idle() {
  if (const Instant start = now(); may_spin_ && has_worked_ && spin_gauge_.should_spin(start)) {
    const Duration path = transfers.is_reading() ? remote_->path().latency : Duration{};
    const Instant end = start + SpinGauge::kSpin + (path <= kLongestPathToPoll ? path : Duration{});
    bool found_work = false;
    // The thread that we wait for may have been woken on this very core.
    Instant last = start;
    while (!found_work && last < end) {
      sched_yield();
      search_ahead();
      last = now();
      found_work = turn();
    }
    spin_gauge_.on_spin(start, last, found_work);
    if (found_work) return;
  }
  has_worked_ = false;
  if (!remote_->arm()) return;
  const Instant deadline =
      std::min({next_turn_, next_plan_, next_tick_, members_.empty() ? kNever : next_second_,
                remote_->store().next_deadline()});
  std::array<pollfd, 2> sources{
      {{.fd = poller.descriptor(), .events = POLLIN}, {.fd = remote_->data_descriptor(), .events = POLLIN}}};
  const timespec left = time_until(deadline);
  // Faults that wait for the helper keep the poller readable.
  if (has_fault_event_) sched_yield();
  mutex_.unlock();
  const bool was_woken = ppoll(sources.data(), sources.size(), &left, nullptr) > 0;
  mutex_.lock();
  if (was_woken) commons.published().threads[index_].pager_wakeups.add();
}

}  // namespace farheap

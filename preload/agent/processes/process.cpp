// A process's part in each turn of the agent, and in its budget.
#include "preload/agent/processes/process.h"

#include <poll.h>

#include <algorithm>
#include <csignal>

#include "core/settings/table.h"
#include "preload/agent/stats/probes.h"
#include "transport/host/proc_files.h"

namespace farheap {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

// What nothing announces is looked at again after a share of the time that it has taken so far.
constexpr Duration kSoonest = microseconds{30};
constexpr Duration kLatest = milliseconds{20};
constexpr Duration kLatestWhileEnding = milliseconds{500};
constexpr unsigned kMaxSecondsStuck = 120;

}  // namespace

PagerParts Process::parts() {
  return {memory_,      job_.transfers,           job_.room,        job_.tier,       job_,
          family_->key, observer_.stats().paging, memory_.frames(), &static_probes()};
}

void Process::on_ready(Source source) {
  switch (source) {
    case Source::kFaults: has_unread_ = true; break;
    case Source::kHelper: stage_ == Stage::kGreeted || is_returning_ ? welcome() : hear_helper(); break;
    case Source::kProgram: on_program_ended(); break;
    case Source::kRequests: take_requests(); break;
    default: break;
  }
}

void Process::hear_helper() {
  const bool was_expected = !memory_.has_helper();
  if (memory_.hear_helper()) return;
  helper_gone_at_ = job_.now();
  // Before Linux 5.16, a dump takes the helper with it.
  if (!was_expected && !has_ended_ && (wait_for(view_.pidfd(), POLLIN, Instant{}) || memory_.was_dumped()))
    on_program_ended();
  if (!was_expected && !has_ended_) memory_.lose("its helper was killed");
}

void Process::take_requests() {
  PublishedStats& stats = observer_.stats();
  std::uint64_t request = 0;
  if (read(requests_.get(), &request, sizeof request) != sizeof request || stage_ != Stage::kServed) return;
  if (request == kRecallRequest) {
    is_recalled_ = is_recalled_ || job_.has_room_for(stats.paging.far_bytes.get());
    stats.recall.set(
        static_cast<std::uint64_t>(is_recalled_ ? RecallState::kUnderWay : RecallState::kNoRoom));
  } else if (request >= kMinLocalBytes && request <= kMaxSizeBytes) {
    is_recalled_ = false;
    stats.recall.set(static_cast<std::uint64_t>(RecallState::kNone));
    stats.own_limit_bytes.set(request);
    job_.plan_now();
  }
  stats.requests_taken.add();
}

bool Process::request(Instant now) {
  if (!space_ || stage_ == Stage::kClosed) return false;
  if (has_unread_ && memory_.faults().is_watched()) {
    space_->watch_again();
    has_unread_ = !memory_.read();
  }
  bool busy = collect();
  if (!memory_.loss.empty() && stage_ == Stage::kServed) doom();
  if (stage_ != Stage::kServed) return busy;
  note_changes_for_child();
  busy |= !memory_.changes.empty() && !memory_.outstanding();
  space_->apply_changes();
  if (!memory_.loss.empty()) return true;
  if (memory_.changes.empty()) {
    busy |= take_faults();
    busy |= answer_doorbell(now);
    if (stage_ != Stage::kServed) return true;
    space_->go_on_marking();
    busy |= throttle_->step(is_forking_ || is_leaving_ ? nullptr : &job_.room);
  }
  choose_mode();
  return pager_->request() || busy;
}

bool Process::collect() {
  const std::optional<Order::Kind> kind = memory_.outstanding();
  const TakeReport* const report = memory_.collect();
  if (report == nullptr) return false;
  *kind == Order::Kind::kTake ? pager_->on_taken(*report) : space_->on_marked(*report);
  return true;
}

bool Process::take_faults() {
  const Page doorbells = memory_.area().begin + area::kDoorbells;
  for (const Fault fault : memory_.new_faults) {
    const PageState state = pager_->table().state_of(fault.page);
    if (fault.page - doorbells < rung_.size()) {
      rung_[fault.page - doorbells] = true;
    } else if (fault.is_protected && (state == PageState::kResident || state == PageState::kEmpty)) {
      throttle_->on_write(fault.page);
    } else {
      if (state == PageState::kEmpty && !pager_->ranges().find(fault.page))
        space_->follow_growth_to(fault.page);
      pager_->on_fault(fault.page, fault.thread);
    }
  }
  const bool had_any = !memory_.new_faults.empty();
  memory_.new_faults.clear();
  return had_any;
}

void Process::choose_mode() {
  const bool is_paused = is_starting_ || is_forking_ || is_leaving_ || has_ended_;
  pager_->set_mode(is_recalled_ || is_going_home_ || memory_.core != nullptr ? Pager::Mode::kRecalling
                   : is_paused                                               ? Pager::Mode::kPaused
                                                                             : Pager::Mode::kPaging);
  memory_.reserve_helper(call_ || !space_->marks_are_set() || !throttle_->is_in_force());
}

bool Process::complete() {
  // One that is closed has only its batches to give back.
  const bool busy = pager_ && stage_ >= Stage::kServed && pager_->complete();
  if (stage_ != Stage::kServed) return busy;
  if (is_recalled_ && pager_->settle() && pager_->is_home())
    observer_.stats().recall.set(static_cast<std::uint64_t>(RecallState::kHome));
  if (!memory_.untold_obstacle.empty()) observer_.say(std::exchange(memory_.untold_obstacle, {}));
  observer_.stats().paging.evicts_by_move.set(memory_.route().moves() ? 1 : 0);
  return busy || !memory_.loss.empty();
}

std::optional<Instant> Process::next_turn(Instant now) {
  const bool is_ending = stage_ != Stage::kServed || has_ended_ || !memory_.has_helper();
  if (is_ending) follow_end(now);
  const bool is_served = stage_ == Stage::kServed;
  // The helper's answer is announced, but the end of a message is not.
  const bool must_retry = memory_.must_retry() || (is_served && !memory_.outstanding() &&
                                                   (rung_[0] || rung_[1] || !space_->marks_are_set()));
  retrying_since_ = must_retry ? std::min(retrying_since_, now) : kNever;
  if (must_retry) return now + std::clamp((now - retrying_since_) / 4, kSoonest, kLatest);
  if (is_ending) {
    const Instant since = is_served ? std::min(helper_gone_at_, now) : stage_since_;
    return now + std::clamp<Duration>((now - since) / 4, milliseconds{1}, kLatestWhileEnding);
  }
  const bool is_waiting = memory_.outstanding() || has_work() || (is_recalled_ && !pager_->is_home());
  return is_waiting ? std::optional{now + kLatest} : std::nullopt;
}

MemoryUse Process::use(Instant now) {
  const PagingCounters& paging = observer_.stats().paging;
  if (std::exchange(faults_seen_, paging.faults.get()) != paging.faults.get()) last_fault_ = now;
  return {.held_bytes = pager_->held_bytes(),
          .far_bytes = paging.far_bytes.get(),
          .own_limit_bytes = observer_.stats().own_limit_bytes.get(),
          .quiet_for = now - last_fault_,
          .can_evict = is_starting_ || is_forking_ || pager_->can_evict()};
}

std::uint64_t Process::shared_bytes() const {
  const PagingCounters& paging = observer_.stats().paging;
  return family_.use_count() > 1 ? std::min(inherited_bytes_, paging.resident_bytes.get()) : 0;
}

void Process::throttle(bool on) {
  const bool has_relatives = family_.use_count() > 1;
  if (has_relatives ? on && !throttle_->is_on() : throttle_->is_on()) throttle_->turn(has_relatives);
}

std::uint64_t Process::activity() const {
  const PagingCounters& paging = observer_.stats().paging;
  return paging.faults.get() + paging.pages_evicted.get() + paging.pages_fetched.get() + calls_answered_;
}

void Process::survey() {
  if (is_starting_ || is_forking_ || !memory_.has_helper()) return;
  const std::string status = view_.read_status();
  if (observer_.has_more_unmanaged(status)) space_->discover(AddressSpace::Search::kNew);
  if (const std::optional<std::uint64_t> locked = proc_field(status, "VmLck:")) space_->check_locks(*locked);
}

void Process::tick() {
  observer_.update();
  if (std::exchange(activity_at_tick_, activity()) == activity()) pager_->trim();
}

void Process::each_second() {
  if (memory_.has_helper() && view_.has_left_helper()) return on_program_ended();
  note_surroundings();
  observer_.advise();
  const bool is_late = memory_.outstanding() &&
                       std::exchange(order_at_second_, memory_.orders_given()) == memory_.orders_given();
  seconds_on_order_ = is_late ? seconds_on_order_ + 1 : 0;
  if (is_late && memory_.has_helper()) kill(view_.helper(), SIGCONT);
  if (seconds_on_order_ == kMaxSecondsStuck) memory_.lose("its helper has not answered for two minutes");
  seconds_refused_ = memory_.has_only_refused() ? seconds_refused_ + 1 : 0;
  if (seconds_refused_ == kMaxSecondsStuck)
    memory_.lose("its last change of mappings has not ended in two minutes");
}

}  // namespace farheap

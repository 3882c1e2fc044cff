// What a process's threads ask of the agent, fork above all.
#include <algorithm>

#include "preload/agent/processes/calls.h"
#include "preload/agent/processes/process.h"
#include "transport/os/system_error.h"

namespace farheap {
namespace {

using Kind = Call::Kind;

constexpr std::size_t kMaxRangesDuringFork = 65536;
// Another thread's inline calls could put a search off for ever.
constexpr Duration kPatienceForSearch = std::chrono::milliseconds{100};
constexpr Duration kPatienceForLastLines = std::chrono::seconds{2};

}  // namespace

bool Process::answer_doorbell(Instant now) {
  if (!rung_[0] && !rung_[1]) return false;
  SharedBlock& block = memory_.block();
  const Page doorbells = memory_.area().begin + area::kDoorbells;
  const std::size_t bell = rung_[0] ? 0 : 1;
  // One of the two is always protected. This also fails while a change that came before the call is unread.
  if (!memory_.write_protect(PageRange::single(doorbells + 1 - bell), true)) return false;
  if (!call_ && block.calls_posted.load(std::memory_order_acquire) != calls_answered_) {
    const std::optional<Call> call = copy_call(block);
    if (!call) return memory_.lose("its call to the agent makes no sense"), true;
    // A child's tables take memory, and its parent evicts nothing while it forks.
    if (call->kind == Kind::kPrepareFork && !pager_->has_room(1)) return false;
    call_ = call;
    call_since_ = now;
    begin(*call_);
  }
  if (call_) {
    const std::optional<std::int64_t> answer = finish(*call_, now);
    if (!answer) return false;
    call_.reset();
    block.answer = *answer;
    block.calls_answered.store(++calls_answered_, std::memory_order_release);
  }
  rung_[bell] = !memory_.write_protect(PageRange::single(doorbells + bell), false);
  // The kernel is copying the parent meanwhile.
  if (child_without_pager_ != nullptr) take_snapshot_for_child();
  if (is_detached_ && !rung_[bell]) close();
  return true;
}

void Process::begin(const Call& call) {
  switch (call.kind) {
    case Kind::kStart:
      if (!is_starting_ || is_fork_child_) break;
      space_->discover(AddressSpace::Search::kFirst);
      [[fallthrough]];
    case Kind::kNoteDirectory: note_surroundings(); break;
    case Kind::kMarkAgain: space_->mark_again(); break;
    case Kind::kPrepareFork:
    case Kind::kDetach:
      is_forking_ = true;
      is_going_home_ = call.kind == Kind::kDetach || call.argument != 0;
      if (!is_going_home_ && job_.must_throttle(observer_.stats().paging.resident_bytes.get()))
        throttle_->turn(true);
      break;
    case Kind::kFinishFork:
      if (fork_ != nullptr) std::exchange(fork_, nullptr)->is_void = call.argument == 0;
      memory_.on_installed = nullptr;
      is_forking_ = is_going_home_ = false;
      space_->begin_to_mark();
      break;
    case Kind::kLeave:
      is_leaving_ = true;
      observer_.advise();
      if (call.argument != 0) observer_.write_report();
      has_reported_ = true;
      break;
    default: break;
  }
}

// Nothing while it must wait.
std::optional<std::int64_t> Process::finish(const Call& call, Instant now) {
  switch (call.kind) {
    case Kind::kAdopt: return space_->adopt({call.pages, static_cast<Traits>(call.argument)}) ? 0 : -EINVAL;
    case Kind::kNoteDirectory: return 0;
    case Kind::kExtend: space_->extend(call.pages); return 0;
    case Kind::kPrefetch:
    case Kind::kPrefetchList:
    case Kind::kFindAbsent: return take_hint(call, memory_.block(), *pager_);
    default: return memory_.outstanding() ? std::nullopt : finish_with_helper_idle(call, now);
  }
}

std::optional<std::int64_t> Process::finish_with_helper_idle(const Call& call, Instant now) {
  const auto traits = static_cast<Traits>(call.argument);
  if (call.kind == Kind::kForget) return pager_->unmap(call.pages), 0;
  const bool needs_no_marks = call.kind == Kind::kPrepareFork || call.kind == Kind::kDetach;
  if (needs_no_marks && !space_->begin_to_unmark(now - call_since_ < kPatienceForSearch)) return std::nullopt;
  // The caller's wrapper may be in the helper's way in all that came before, but not in what follows.
  space_->go_on_marking();
  if (!space_->marks_are_set()) return std::nullopt;
  switch (call.kind) {
    case Kind::kStart:
      is_starting_ = false;
      job_.on_claims_changed();
      return 0;
    case Kind::kAddTraits:
      if ((traits & (trait::kKernelUse | trait::kBeingPinned)) != 0 && throttle_->is_on() &&
          !memory_.write_protect(call.pages, false))
        return std::nullopt;
      if ((traits & trait::kBeingPinned) != 0) memory_.route().expect_pins();
      space_->change_traits(call.pages, traits, 0);
      return 0;
    case Kind::kDropTraits: space_->change_traits(call.pages, 0, traits); return 0;
    case Kind::kPrepareFork: return prepare_fork(call.argument == 0);
    case Kind::kDetach:
      if (!pager_->settle() || !pager_->is_home()) return std::nullopt;
      if (!std::exchange(has_reported_, true)) observer_.write_report();
      if (!has_said_all(now)) return std::nullopt;
      space_->give_back();
      is_detached_ = true;
      [[fallthrough]];
    case Kind::kLeave:
      if (!has_said_all(now)) return std::nullopt;
      if (memory_.has_helper()) memory_.order(Order::Kind::kQuit);
      return 0;
    default: return take_hint(call, memory_.block(), *pager_).value_or(0);
  }
}

bool Process::has_said_all(Instant now) const {
  return job_.commons.messenger.is_idle() || now - call_since_ > kPatienceForLastLines;
}

std::optional<std::int64_t> Process::prepare_fork(bool child_is_paged) {
  if (!pager_->settle() || !throttle_->is_in_force()) return std::nullopt;
  if (!child_is_paged) {
    if (!pager_->is_home()) return std::nullopt;
    if (forks_++ == 0)
      observer_.say(
          "its seccomp filter forbids what a fork child needs for paging, so each gets all its pages home");
    return 0;
  }
  auto record = std::make_shared<ForkRecord>();
  record->pending = space_->pending();
  record->pending.change(kAllPages, 0, trait::kNotInherited);
  record->parents_block.reset(dup(memory_.block_file()));
  const Result<Process*> child =
      record->parents_block.valid() ? job_.add_child_of(*this) : system_failure("duplicate a descriptor");
  if (!child.ok()) {
    observer_.say("fork fails with EAGAIN: " + child.status().message());
    is_forking_ = false;
    space_->begin_to_mark();
    return -EAGAIN;
  }
  record->verdict = &memory_.block().verdicts[forks_ % SharedBlock::kVerdicts];
  *record->verdict = Verdict::kPending;
  std::erase_if(expected_children_,
                [](const std::weak_ptr<ForkRecord>& child_record) { return child_record.expired(); });
  expected_children_.push_back(record);
  child_without_pager_ = *child;
  child_without_pager_->birth_ = fork_ = std::move(record);
  memory_.block().child_ticket = child_without_pager_->ticket_;
  return forks_++;
}

void Process::note_changes_for_child() {
  if (fork_ == nullptr) return;
  if (fork_->changed.size() >= kMaxRangesDuringFork) fork_->changed = {kAllPages};
  for (const MappingChange& change : memory_.changes) fork_->changed.push_back(change.pages);
}

// Other threads go on faulting until the kernel copies the process. Their pages are far in the snapshot and
// present in the child, which is harmless: a page that is present never faults.
void Process::take_snapshot_for_child() {
  Process& child = *std::exchange(child_without_pager_, nullptr);
  child.pager_.emplace(child.parts(), *pager_);
  child.inherited_bytes_ = child.observer_.stats().paging.resident_bytes.get();
  memory_.on_installed = [record = fork_](PageRange pages) {
    if (record->installed && record->installed->size() == kMaxRangesDuringFork) record->installed.reset();
    if (record->installed) record->installed->push_back(pages);
  };
}

}  // namespace farheap

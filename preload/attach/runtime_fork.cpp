// The library's side of a fork: the agent takes a snapshot, and the child attaches to it with a ticket.
#include <sys/wait.h>

#include <csignal>

#include "preload/attach/need.h"
#include "preload/attach/process_state.h"
#include "preload/base/raw.h"

namespace farheap::runtime {
namespace {

constexpr Duration kLookInterval = std::chrono::milliseconds{10};
// After that many the child is taken to be stopped, and `fork` returns.
constexpr int kMaxLooks = 1000;

}  // namespace

Fork::Fork() {
  if (!is_attached()) return;
  const bool child_is_paged = state.sandbox.allows_helper;
  const std::int64_t verdict =
      restart_helper() ? transaction_.call({Call::Kind::kPrepareFork, !child_is_paged}) : -EAGAIN;
  is_prepared_ = verdict >= 0;
  ticket_ = state.block().child_ticket;
  if (is_prepared_ && child_is_paged) receipt_.verdict = verdict % SharedBlock::kVerdicts;
}

Fork::Receipt Fork::finish_in_parent(bool succeeded) {
  if (is_prepared_) transaction_.call({Call::Kind::kFinishFork, succeeded});
  return receipt_;
}

long Fork::Receipt::result_for(int child) const {
  if (!verdict) return child;
  FutexWord& word = state.block().verdicts[*verdict];
  siginfo_t ended{};
  for (int looks = 0; word == Verdict::kPending && ended.si_pid == 0 && looks < kMaxLooks; ++looks) {
    futex_wait(word, Verdict::kPending, kLookInterval);
    if (word == Verdict::kPending &&
        raw::call(SYS_waitid, P_PID, child, &ended, WEXITED | WNOHANG | WNOWAIT | __WALL, nullptr) != 0)
      break;
  }
  std::uint32_t heard = Verdict::kPending;
  word.compare_exchange_strong(heard, Verdict::kAbandoned);
  if (heard < Verdict::kRefused) return child;
  while (raw::call(SYS_wait4, child, nullptr, __WALL, nullptr) == -EINTR) continue;
  return heard == Verdict::kAgain ? -ERESTART : -EAGAIN;
}

void Fork::finish_in_child(bool parent_reports) {
  const KeptErrno kept;
  if (state.configuration != nullptr) state.id = raw::process_id();
  need::resume_in_child();
  if (!is_attached()) {
    // It may write to all that it inherited, and map nothing.
    if (state.configuration != nullptr && !state.configuration->cap.is_host()) look(transaction_);
    return;
  }
  state.has_helper = false;
  if (is_prepared_ && !receipt_.verdict) {
    give_up("its seccomp filter forbids what paging needs");
    return;
  }
  const char* const failure =
      is_prepared_ ? start_helper(Hello::Purpose::kForkChild, ticket_) : "the agent had no room for it";
  if (failure == nullptr) {
    transaction_.call({Call::Kind::kStart});
    return;
  }
  std::uint32_t pending = Verdict::kPending;
  FutexWord* const verdict = receipt_.verdict ? &state.block().verdicts[*receipt_.verdict] : nullptr;
  const bool is_refused = verdict != nullptr && verdict->compare_exchange_strong(pending, Verdict::kRefused);
  if (!parent_reports || (verdict != nullptr && !is_refused && pending != Verdict::kAgain))
    fatal("this child of fork cannot reach its far memory: %s", failure);
  if (is_refused) log_line("fork fails with EAGAIN: the child %s", failure);
  if (verdict != nullptr) futex_wake_all(*verdict);
  raw::call(SYS_exit_group, 0);
}

}  // namespace farheap::runtime

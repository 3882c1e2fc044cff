// The steps of NOTIFY and WAIT. counter_word.h says why no wake-up is lost.
#include "transport/api/counter_word.h"
#include "transport/api/pipeline.h"
#include "transport/os/clock.h"

namespace farheap::api {

void Pipeline::on_notify_step(Task& task, std::uint64_t word) {
  if (task.step.opcode == Opcode::kFetchAdd) {
    const std::uint64_t after = word + 1;
    task.completion.value = count_in(after);
    if (node_executes_ || !has_sleeper(word)) return finish(task, FARHEAP_OK);
    return swap_counter(task, after, count_in(after));
  }
  // If the word has moved on, the bit stays, which costs the next notifier one needless wake-up.
  // A failure breaks the session, and that finishes the task.
  if (session_.wake(task.step.area).ok()) finish(task, FARHEAP_OK);
}

void Pipeline::start_wait(Task& task) {
  task.deadline = deadline_in(task.patience);
  task.expired = false;
  task.may_sleep = node_executes_;  // There a read costs as much as a watch.
  waits_.push_back(&task);
  read_counter(task);
}

void Pipeline::read_counter(Task& task) {
  task.step.opcode = Opcode::kRead;
  send(task);
}

void Pipeline::swap_counter(Task& task, std::uint64_t expected, std::uint64_t desired) {
  task.step.opcode = Opcode::kCompareSwap;
  task.step.mark = Mark::kUrgent;
  task.step.fence = false;
  task.step.expected = expected;
  task.step.operand = desired;
  send(task);
}

void Pipeline::on_wait_step(Task& task, std::uint64_t word) {
  const bool swapped = task.step.opcode == Opcode::kCompareSwap && word == task.step.expected;
  on_counter(task, swapped ? task.step.operand : word);
}

void Pipeline::on_counter(Task& task, std::uint64_t word) {
  task.completion.value = count_in(word);
  if (count_in(word) >= task.target) return end_wait(task, FARHEAP_OK);
  if (task.expired) return end_wait(task, FARHEAP_TIMED_OUT);
  if (!task.may_sleep) {
    task.state = Task::State::kSpinning;
    return;
  }
  if (!has_sleeper(word)) return swap_counter(task, word, word | kSleeperBit);
  task.state = Task::State::kWatching;
  // A notice can outlive its watch, so no tag is used twice.
  task.watch_tag = ++watch_count_ * kDepth + task.index;
  // A failure breaks the session, and that finishes the task.
  static_cast<void>(session_.watch(task.step.area, task.step.offset, word, task.watch_tag));
}

void Pipeline::on_woken(const Notice& notice) {
  Task& task = tasks_[notice.tag % kDepth];
  if (task.state == Task::State::kWatching && task.watch_tag == notice.tag) on_counter(task, notice.value);
}

void Pipeline::advance_waits() {
  const auto is_watching = [](const Task* task) { return task->state == Task::State::kWatching; };
  if (std::ranges::any_of(waits_, is_watching)) listen();
  const Instant now = monotonic_now();
  for (Task* task : waits_) {
    task->expired = now >= task->deadline;
    // A last look, in case a notifier died before it could tell the node.
    const bool gives_up = task->expired && is_watching(task);
    if (gives_up) session_.unwatch(task->watch_tag);
    if (gives_up || task->state == Task::State::kSpinning) read_counter(*task);
  }
}

void Pipeline::end_wait(Task& task, int error) {
  std::erase(waits_, &task);
  task.missed = error != FARHEAP_OK;
  if (task.missed) ++missed_waits_;
  finish(task, error);
}

}  // namespace farheap::api

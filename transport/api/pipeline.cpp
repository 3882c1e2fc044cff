// The life of a task. What is special to NOTIFY and WAIT is in pipeline_counters.cpp.
#include "transport/api/pipeline.h"

#include <algorithm>
#include <cinttypes>
#include <cstring>
#include <utility>

#include "core/channel/instruction.h"
#include "core/settings/quantities.h"
#include "transport/api/errors.h"
#include "transport/os/clock.h"

namespace farheap::api {

Pipeline::Pipeline(Session& session, std::unique_ptr<Channel> channel, Segment words, Duration timeout)
    : session_(session),
      channel_(std::move(channel)),
      timeout_(timeout),
      node_executes_(session.url().scheme == Scheme::kTcp) {
  waits_.reserve(kDepth);
  unsent_.reserve(kDepth);
  for (std::uint32_t index = 0; index < kDepth; ++index) {
    Task& task = tasks_[index];
    task.index = index;
    task.word = {words.data + index * kWordBytes, kWordBytes, words.key};
    task.segments.reserve(1);
    free_.push_back(&task);
  }
}

void Pipeline::commit(std::size_t count) {
  for (; count > 0; --count) {
    Task& task = *free_.back();
    free_.pop_back();
    if (task.region != nullptr) ++task.region->unfinished;
    held_.push(task);
  }
  release_held();
  // A channel without a descriptor works as it is posted to. Seeing that through wakes sleepers at once.
  if (channel_->descriptor() < 0) return advance();
  flush();
}

void Pipeline::release_held() {
  while (!held_.empty()) {
    if (held_.front().opcode != FARHEAP_FENCE) {
      start(held_.pop());
    } else if (missed_waits_ > 0) {
      retire_held(FARHEAP_CANCELLED);
    } else if (running_ == 0) {
      retire(held_.pop(), FARHEAP_OK);
    } else {
      if (unannounced_ == nullptr) return;
      flush();
      channel_->promote(std::exchange(unannounced_, nullptr)->index);
    }
  }
}

void Pipeline::start(Task& task) {
  ++running_;
  if (task.opcode == FARHEAP_WAIT) return start_wait(task);
  send(task);
}

void Pipeline::send(Task& task) {
  task.state = Task::State::kInFlight;
  ++in_flight_;
  unsent_.push_back(task.step);
  if (task.step.mark != Mark::kUrgent) unannounced_ = task.step.mark == Mark::kNone ? &task : nullptr;
}

void Pipeline::flush() {
  if (unsent_.empty()) return;
  const std::size_t accepted = channel_->post(unsent_);
  unsent_.erase(unsent_.begin(), unsent_.begin() + static_cast<std::ptrdiff_t>(accepted));
}

void Pipeline::advance() {
  if (!waits_.empty()) advance_waits();
  bool progressed = false;
  // Once armed, even an idle channel may have made its descriptor readable, which only a poll undoes.
  while ((std::exchange(armed_, false) || in_flight_ > 0) && collect()) {
    progressed = true;
    if (unsent_.empty()) break;
  }
  if (progressed) {
    silent_since_ = kNever;
  } else if (in_flight_ > 0) {
    check_node(monotonic_now());
  }
  if (channel_ != nullptr && session_.broken()) lose_node(Error::kDisconnected);
}

// False if nothing has arrived.
bool Pipeline::collect() {
  flush();
  const std::span<const Completion> arrived = std::span{arrivals_}.first(channel_->poll(arrivals_));
  Error first_error = Error::kNone;
  for (const Completion& arrival : arrived) {
    if (arrival.error == Error::kNone) {
      on_step_done(tasks_[arrival.tag]);
    } else if (first_error == Error::kNone) {
      first_error = arrival.error;
    }
  }
  // Every instruction was checked when it was posted, so an error here is the node's or the network's.
  if (first_error != Error::kNone) lose_node(first_error);
  release_held();
  return !arrived.empty();
}

void Pipeline::on_step_done(Task& task) {
  --in_flight_;
  if (unannounced_ == &task) unannounced_ = nullptr;
  std::uint64_t word = 0;
  std::memcpy(&word, task.word.data, sizeof word);
  if (task.opcode == FARHEAP_NOTIFY) return on_notify_step(task, word);
  if (task.opcode == FARHEAP_WAIT) return on_wait_step(task, word);
  if (is_atomic(task.step.opcode)) task.completion.value = word;
  finish(task, FARHEAP_OK);
}

void Pipeline::finish(Task& task, int error) {
  --running_;
  retire(task, error);
}

void Pipeline::retire(Task& task, int error) {
  task.state = Task::State::kInactive;
  task.completion.error = error;
  finished_.push(task);
}

void Pipeline::retire_held(int error) {
  while (!held_.empty()) retire(held_.pop(), error);
}

std::size_t Pipeline::take(std::span<farheap_completion> completions) {
  const std::size_t count = std::min(completions.size(), finished_.size());
  bool explained = false;
  for (farheap_completion& completion : completions.first(count)) {
    Task& task = finished_.pop();
    completion = task.completion;
    if (task.region != nullptr) --task.region->unfinished;
    free_.push_back(&task);
    if (completion.error == FARHEAP_OK) continue;

    const bool missed = task.opcode == FARHEAP_WAIT && std::exchange(task.missed, false);
    if (missed) --missed_waits_;
    if (std::exchange(explained, true)) continue;
    if (missed) {
      fail(completion.error,
           "after %s, the counter at offset %" PRIu64 " of region %s was %" PRIu64 ", not %" PRIu64,
           format_duration(task.patience).c_str(), task.step.offset, task.region->name.c_str(),
           completion.value, task.target);
    } else if (completion.error == FARHEAP_CANCELLED) {
      fail(completion.error, "not started, because a WAIT before its fence timed out");
    } else {
      fail(failure_);
    }
  }
  return count;
}

void Pipeline::listen() {
  if (channel_ == nullptr) return;
  while (const std::optional<Notice> notice = session_.take_notice()) {
    if (notice->kind == Notice::Kind::kWoken) on_woken(*notice);
  }
  if (session_.broken() || (in_flight_ == 0 && channel_->broken())) return lose_node(Error::kDisconnected);
  release_held();
}

bool Pipeline::arm() {
  if (has_finished() || channel_ == nullptr) return false;
  bool spinning = false;
  for (Task* wait : waits_) {
    wait->may_sleep = true;
    spinning |= wait->state == Task::State::kSpinning;
  }
  if (spinning || session_.broken()) return false;
  flush();
  armed_ = true;
  if (!channel_->arm()) return false;
  if (in_flight_ > 0) check_node(monotonic_now());
  return channel_ != nullptr;
}

Instant Pipeline::next_deadline() const {
  Instant next = in_flight_ > 0 && silent_since_ != kNever ? silent_since_ + timeout_ : kNever;
  for (const Task* wait : waits_) {
    if (!wait->expired) next = std::min(next, wait->deadline);
  }
  return next;
}

// Bytes that move count as an answer: a long transfer, or a caller that seldom polls, is not a silent node.
void Pipeline::check_node(Instant now) {
  const std::uint64_t activity = counters().doorbells + counters().notifications;
  if (std::exchange(activity_, activity) != activity || silent_since_ == kNever) silent_since_ = now;
  if (now - silent_since_ >= timeout_) lose_node(Error::kTimedOut);
}

void Pipeline::lose_node(Error error) {
  const std::string cause =
      error == Error::kTimedOut ? "no answer for " + format_duration(timeout_) : describe(error);
  abandon({error, format_text("node %s: %s; close this queue and open another",
                              to_string(session_.url()).c_str(), cause.c_str())});
}

void Pipeline::abandon(Status failure) {
  if (channel_ == nullptr) return;
  last_counters_ = channel_->counters();
  channel_.reset();
  failure_ = std::move(failure);
  const int error = code_of(failure_.error());
  for (Task& task : tasks_) {
    if (task.state != Task::State::kInactive) finish(task, error);
  }
  retire_held(error);
  waits_.clear();
  unsent_.clear();
  in_flight_ = 0;
  armed_ = false;
}

}  // namespace farheap::api

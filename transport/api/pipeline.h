// Runs a queue's tasks on its channel: holds them behind fences, takes NOTIFY and WAIT through their steps,
// keeps the deadlines, and turns a failure into one completion for each. It never blocks. One thread.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "transport/api/task.h"
#include "transport/client/session/session.h"

namespace farheap::api {

class Pipeline {
 public:
  static constexpr std::size_t kDepth = 256;
  static constexpr std::size_t kWordsBytes = kDepth * sizeof(std::uint64_t);

  // `words` is registered with the channel, and kWordsBytes long.
  Pipeline(Session& session, std::unique_ptr<Channel> channel, Segment words, Duration timeout);

  // To post: fill drafts 0 to count - 1, out of `room`, and commit them.
  std::size_t room() const { return free_.size(); }
  Task& draft(std::size_t position) { return *free_[free_.size() - 1 - position]; }
  void commit(std::size_t count);

  // Makes what progress it can. On shm and rdma that takes no system call, unless a WAIT is asleep.
  void advance();
  // Takes in what the node has said, or that it has gone.
  void listen();
  // Collects finished tasks, and sets the thread's message if one has failed.
  std::size_t take(std::span<farheap_completion> completions);

  // True if nothing can happen until the channel's or the session's descriptor is readable, or until
  // `next_deadline`. It puts every WAIT to sleep.
  bool arm();
  Instant next_deadline() const;

  // Ends the channel, so that no buffer is touched again, and finishes every task with this failure.
  void abandon(Status failure);
  const Status& failure() const { return failure_; }

  // Null after a failure.
  Channel* channel() const { return channel_.get(); }
  const ChannelCounters& counters() const { return channel_ ? channel_->counters() : last_counters_; }
  std::size_t outstanding() const { return kDepth - room(); }
  bool has_finished() const { return !finished_.empty(); }

 private:
  // First in, first out. A task is in at most one line, so none overflows.
  class Line {
   public:
    bool empty() const { return begin_ == end_; }
    std::size_t size() const { return end_ - begin_; }
    Task& front() const { return *ring_[begin_ % kDepth]; }
    void push(Task& task) { ring_[end_++ % kDepth] = &task; }
    Task& pop() { return *ring_[begin_++ % kDepth]; }

   private:
    std::array<Task*, kDepth> ring_{};
    std::size_t begin_ = 0;
    std::size_t end_ = 0;
  };

  void release_held();
  void start(Task& task);
  void send(Task& task);
  void flush();
  bool collect();
  void on_step_done(Task& task);
  void finish(Task& task, int error);
  void retire(Task& task, int error);
  void retire_held(int error);
  void check_node(Instant now);
  void lose_node(Error error);

  // In pipeline_counters.cpp.
  void on_notify_step(Task& task, std::uint64_t word);
  void start_wait(Task& task);
  void read_counter(Task& task);
  void swap_counter(Task& task, std::uint64_t expected, std::uint64_t desired);
  void on_wait_step(Task& task, std::uint64_t word);
  void on_counter(Task& task, std::uint64_t word);
  void on_woken(const Notice& notice);
  void advance_waits();
  void end_wait(Task& task, int error);

  Session& session_;
  std::unique_ptr<Channel> channel_;
  const Duration timeout_;
  const bool node_executes_;  // The node sees each instruction, as on tcp.
  std::array<Task, kDepth> tasks_;
  std::vector<Task*> free_;
  Line held_;  // Not started: the first is a fence.
  Line finished_;
  std::vector<Task*> waits_;         // Started and unfinished.
  std::vector<Instruction> unsent_;  // Steps that the channel has yet to accept.
  std::array<Completion, kDepth> arrivals_;
  std::size_t running_ = 0;            // Tasks that are started and unfinished.
  std::size_t in_flight_ = 0;          // Those whose step is unsent or with the channel.
  std::size_t missed_waits_ = 0;       // Timed out, and not yet collected.
  const Task* unannounced_ = nullptr;  // The last step outside the Urgent lane, while unmarked and in flight.
  bool armed_ = false;
  std::uint64_t watch_count_ = 0;
  Instant silent_since_ = kNever;
  std::uint64_t activity_ = 0;  // The channel's, when the silence began.
  Status failure_;
  ChannelCounters last_counters_;
};

}  // namespace farheap::api

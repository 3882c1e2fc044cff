// One lane of an rdma channel: it chains instructions into work requests, picks the ones to signal, and
// turns a signalled completion into the completions of all before it. One thread at a time.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <memory>
#include <vector>

#include "core/channel/channel.h"
#include "core/channel/notify_policy.h"
#include "transport/wire/limits.h"

namespace farheap {

class SendQueue {
 public:
  // Each instruction may be followed by one empty request, and on hardware neither gives its place in
  // the queue back until a later completion is polled.
  static constexpr std::uint32_t kPlacesPerInstruction = 2;

  struct Setup {
    ibv_qp* queue = nullptr;
    ibv_cq* completions = nullptr;
    ChannelLimits limits;
    std::uint32_t max_inline_bytes = 0;
  };
  SendQueue(const Setup& setup, std::unique_ptr<NotifyPolicy> policy, ChannelCounters& counters);

  bool full() const { return next_ - oldest_ == setup_.limits.max_in_flight; }
  bool idle() const { return finished_ == next_; }

  // Adds to the chain that `ring` posts. `pieces` are the instruction's segments with their keys.
  void chain(const Instruction& instruction, std::span<const ibv_sge> pieces, Instant now);
  // Takes a place in the order for an instruction that is not to be posted.
  void refuse(std::uint64_t tag, Error error);
  void ring();

  // Requests after the last signalled one would never be heard of. This posts an empty, signalled one.
  void signal_tail();
  bool has_silent_tail() const { return last_posted_ > last_signalled_; }
  bool is_in_silent_tail(std::uint64_t tag) const;
  Instant deadline() const { return policy_->deadline(); }

  // Polls the completion queue.
  void collect();
  bool has_finished() const { return oldest_ != finished_; }
  std::size_t harvest(std::span<Completion> completions);

  // After a failure the queue pair must be destroyed, and only then may `abandon` finish what is left.
  bool failed() const { return failed_; }
  void abandon();

 private:
  static constexpr std::size_t kCompletionsPerPoll = 32;

  struct Flight {
    std::uint64_t tag = 0;
    Error error = Error::kNone;
  };

  Flight& flight(std::uint64_t index) { return flights_[index % kMaxInFlight]; }
  void post(ibv_send_wr& first);
  void skip_refused();

  Setup setup_;
  std::unique_ptr<NotifyPolicy> policy_;
  ChannelCounters& counters_;
  std::array<Flight, kMaxInFlight> flights_;
  // Counts of instructions. A work request's id is the count up to and including its own.
  std::uint64_t oldest_ = 0;
  std::uint64_t finished_ = 0;
  std::uint64_t next_ = 0;
  std::uint64_t last_posted_ = 0;
  std::uint64_t last_signalled_ = 0;
  // Reserved in full at the start, so that they never allocate or move.
  std::vector<ibv_send_wr> chain_;
  std::vector<ibv_sge> chain_pieces_;
  bool chain_writes_ = false;
  bool failed_ = false;
};

}  // namespace farheap

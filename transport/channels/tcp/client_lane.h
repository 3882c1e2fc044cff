// The client's end of one lane: instructions go out from the caller's memory and replies land in it, with
// no copy in between and many to a system call. One thread at a time.
#pragma once

#include <array>
#include <optional>

#include "core/channel/channel.h"
#include "transport/os/descriptor.h"
#include "transport/os/io_queue.h"
#include "transport/wire/lane_frames.h"
#include "transport/wire/limits.h"

namespace farheap {

class ClientLane {
 public:
  static constexpr ChannelLimits kLimits{.max_in_flight = kMaxInFlight,
                                         .max_segments = kMaxSegments,
                                         .max_instruction_bytes = kMaxInstructionBytes};

  ClientLane(Descriptor socket, ChannelCounters& counters)
      : socket_(std::move(socket)), counters_(counters) {}

  // False if the lane is full. Nothing leaves before `send`.
  bool accept(const Instruction& instruction);

  // Each makes at most one system call, for a bounded share of the bytes.
  void send();
  void receive();

  // Stores finished instructions, in order, and returns how many.
  std::size_t harvest(std::span<Completion> completions);

  // The number of the instruction with this tag, if asking the node to announce it would bring it sooner.
  std::optional<std::uint32_t> worth_promoting(std::uint64_t tag);
  // On the Urgent lane. A promotion is a hint, and is dropped if the lane is congested.
  void send_promotion(std::uint32_t number);

  // Notices that the node has closed a lane that has nothing in flight.
  void probe_if_idle();
  // From now on, whatever has not been answered completes with kDisconnected.
  void fail();

  bool broken() const { return broken_; }
  bool waits_for_room() const { return !outgoing_.empty() && socket_full_; }
  bool has_work_now() const;
  int socket() const { return socket_.get(); }

 private:
  static constexpr std::size_t kMaxPieces = 8192;

  struct Flight {
    std::uint64_t tag = 0;
    Error refusal = Error::kNone;  // Set if it was never sent.
    bool promoted = false;
    std::uint32_t number = 0;
    // Positions in the two streams.
    std::uint64_t request_end = 0;
    std::uint64_t reply_header_end = 0;
    std::uint64_t reply_end = 0;
  };

  void frame(const Instruction& instruction, std::size_t slot);
  // Nothing while the oldest instruction is unfinished.
  std::optional<Error> verdict() const;

  Descriptor socket_;
  ChannelCounters& counters_;
  IoQueue outgoing_{kMaxPieces};
  IoQueue incoming_{kMaxPieces};
  // Three arrays rather than one, so that consecutive headers join into one piece.
  std::array<Flight, kMaxInFlight> flights_;
  std::array<wire::LaneRequest, kMaxInFlight> requests_;
  std::array<wire::LaneReply, kMaxInFlight> replies_;
  wire::LaneRequest promotion_;
  std::size_t oldest_ = 0;
  std::size_t next_ = 0;
  std::uint32_t last_number_ = 0;
  wire::LaneRequest* unsent_urgent_ = nullptr;
  std::uint64_t last_write_end_ = 0;
  bool socket_full_ = false;
  bool broken_ = false;
};

}  // namespace farheap

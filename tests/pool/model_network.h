// A model of acceptors' memory and of connections to it, in which the test decides when each instruction
// runs and when its completion arrives. The product's rules are broken here, never in the product.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/pool/acceptor_link.h"

namespace farheap::testing {

enum class BrokenRule : std::uint8_t {
  kNone,
  kSwapDoesNotCompare,
  kPromiseForgetsAcceptance,
  kRestartKeepsIdentity,
  kProposersShareALane,
  kLaneLentWhileWritesMayLand,
  kSwapOvertakesPayload,
};

struct ModelLog {
  MemberId owner = MemberId::kNone;
  LogHead head;
  std::map<std::uint64_t, std::vector<std::byte>> buffers;  // By offset.
  LaneTable lanes;

  std::optional<std::span<const std::byte>> payload_of(const AcceptorWord& word) const;
};

// Sees every acceptance as it happens, and so knows what is decided before any proposer does.
class Referee {
 public:
  void on_acceptance(const ModelLog& log, const AcceptorWord& word);
  void on_write(const ModelLog& log);
  void on_learned(const Membership& membership);

  const std::map<std::uint32_t, Membership>& decided() const { return decided_; }
  const std::string& violation() const { return violation_; }  // The first, or empty.

 private:
  void report(std::string violation);

  std::map<std::vector<std::byte>, std::map<std::uint32_t, std::vector<MemberId>>>
      votes_;  // By value and ballot.
  std::map<std::uint32_t, Membership> decided_;
  std::string violation_;
};

// Outlives its channel: what was posted may still land after the proposer has given up on it.
class ModelConnection {
 public:
  ModelConnection(std::shared_ptr<ModelLog> log, Referee& referee, BrokenRule rule)
      : log_(std::move(log)), referee_(referee), rule_(rule) {}

  // A link whose channel runs over this connection, with a lane unless none is free.
  static std::unique_ptr<AcceptorLink> open(const std::shared_ptr<ModelConnection>& connection,
                                            std::uint32_t preferred_lane);

  // Runs the next instruction, or half of it if it is a write. False if there is none.
  bool execute();
  void deliver() { delivered_ = executed_; }
  bool has_work() const { return delivered_ < operations_.size(); }

  // The proposer sees errors from now on. The acceptor notices only at `close`.
  void sever();
  void close();
  bool severed() const { return severed_; }

  const ModelLog& log() const { return *log_; }

 private:
  class ModelChannel;

  struct Operation {
    Instruction instruction;
    Segment local;
    std::vector<std::byte> bytes;  // To write, or as read.
    bool half_written = false;
  };

  bool write(Operation& operation);
  void read(Operation& operation);
  void swap(Operation& operation);
  std::uint64_t writer() const { return reinterpret_cast<std::uintptr_t>(this); }

  std::shared_ptr<ModelLog> log_;
  Referee& referee_;
  BrokenRule rule_;
  std::deque<Operation> operations_;  // Until they are polled.
  std::size_t executed_ = 0;
  std::size_t delivered_ = 0;
  bool severed_ = false;
};

// A member at port `place` of a made-up host.
Member model_member(std::uint64_t id, std::size_t place);

}  // namespace farheap::testing

// A model of one node and the way to it: slabs, and a channel that is as strict and
// as unkind as the Channel contract allows. One thread.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "core/base/random.h"
#include "core/store/nodes/node_control.h"
#include "tests/sim/model.h"

namespace farheap::sim {

class ModelChannel;

struct ModelSlab {
  std::uint64_t bytes = 0;
  std::map<std::uint64_t, std::vector<std::byte>> records;  // By offset. The rest is zeros.
};

// A write that was on its way when its channel was destroyed.
struct Stray {
  Instant lands_at;
  std::uint64_t slab = 0;
  std::uint64_t offset = 0;
  std::vector<std::byte> bytes;
};

struct ModelNode {
  // How it is made.
  std::string name;
  Standing standing = Standing::kActive;
  std::uint64_t host = 0;
  std::uint64_t capacity_bytes = kGiB;
  ChannelLimits limits{.max_in_flight = 256, .max_segments = 256, .max_instruction_bytes = kMiB};
  Duration latency{};  // Each instruction takes up to so long. Zero is shared memory.
  bool seals = false;  // Even in a cluster that does not.
  std::uint32_t record_bytes = kPageBytes;

  // What is wrong with it.
  Instant silent_until;    // It answers nothing.
  Instant refusing_until;  // Connecting fails at once.
  unsigned reads_to_corrupt = 0;
  unsigned writes_to_corrupt = 0;
  bool fails_writes = false;
  bool hangs_on_writes = false;  // It still lets sessions resume.
  bool holds_for_absent = false;
  bool fences = true;  // False plants a bug: a resume lets old writes land.

  // Its state, and that of the one session that the store has with it.
  std::map<std::uint64_t, ModelSlab> slabs;
  std::uint64_t next_slab = 1;
  std::uint64_t used_bytes = 0;
  std::set<std::uint64_t> held;
  std::vector<std::uint64_t> released_while_broken;
  bool has_session = false;
  bool session_broken = false;
  bool session_lost = false;
  ModelChannel* channel = nullptr;
  std::vector<Stray> strays;
  ChannelCounters traffic;

  void let_go(std::uint64_t slab);
  void write(std::uint64_t slab, std::uint64_t offset, std::span<const std::byte> bytes);
  void land_strays(Instant now);
};

class ModelChannel final : public Channel {
 public:
  ModelChannel(ModelNode& node, const Instant& now, Random& random);
  ~ModelChannel() override;

  ChannelLimits limits() const override { return node_.limits; }
  const ChannelCounters& counters() const override { return counters_; }
  Result<BufferKey> register_buffer(std::span<std::byte> buffer) override;
  std::size_t post(std::span<const Instruction> batch) override;
  void promote(std::uint64_t /*tag*/) override {}
  std::size_t poll(std::span<Completion> completions) override;
  bool arm() override;
  int descriptor() const override { return -1; }
  bool broken() const override { return noticed_break_; }

  void cut() { cut_ = true; }
  bool names(std::uint64_t slab) const;
  // When it would wake a thread that had armed it.
  Instant wake_time() const { return armed_ ? next_news() : kNever; }

 private:
  struct Operation {
    Instruction instruction;
    std::vector<Segment> segments;
    Instant done_at;
  };

  void check(const Instruction& instruction) const;
  Instant next_news() const;
  Error execute(const Operation& operation);
  static std::vector<std::byte> gather(const Operation& operation);

  ModelNode& node_;
  const Instant& now_;
  Random& random_;
  std::array<std::deque<Operation>, 2> lanes_;
  std::span<std::byte> registered_;
  ChannelCounters counters_;
  bool cut_ = false;
  bool noticed_break_ = false;
  bool armed_ = false;
};

}  // namespace farheap::sim

#include "tests/sim/model_node.h"

#include <algorithm>
#include <cstring>

namespace farheap::sim {
namespace {

constexpr BufferKey kKey{1};
constexpr Duration kMaxStrayDelay = std::chrono::milliseconds{20};

Duration up_to(Duration most, Random& random) { return Duration(random.below(most.count() + 1)); }

void flip_a_bit(std::span<std::byte> bytes, Random& random) {
  bytes[random.below(bytes.size())] ^= std::byte{1} << random.below(8);
}

}  // namespace

void ModelNode::let_go(std::uint64_t slab) {
  const auto found = slabs.find(slab);
  if (found == slabs.end()) return;
  used_bytes -= found->second.bytes;
  slabs.erase(found);
}

void ModelNode::write(std::uint64_t slab, std::uint64_t offset, std::span<const std::byte> bytes) {
  const auto found = slabs.find(slab);
  for (std::size_t at = 0; found != slabs.end() && at < bytes.size(); at += record_bytes) {
    found->second.records[offset + at].assign(&bytes[at], &bytes[at] + record_bytes);
  }
}

void ModelNode::land_strays(Instant now) {
  std::erase_if(strays, [&](const Stray& stray) {
    if (stray.lands_at <= now) write(stray.slab, stray.offset, stray.bytes);
    return stray.lands_at <= now;
  });
}

ModelChannel::ModelChannel(ModelNode& node, const Instant& now, Random& random)
    : node_(node), now_(now), random_(random) {
  node.channel = this;
}

// Each write in flight has landed already, or will, or never does.
ModelChannel::~ModelChannel() {
  node_.channel = nullptr;
  for (const Operation& operation : lanes_[1]) {
    if (operation.instruction.opcode != Opcode::kWrite || random_.one_in(4)) continue;
    const Instant lands_at = random_.one_in(4) ? now_ : now_ + up_to(kMaxStrayDelay, random_);
    node_.strays.push_back(
        {lands_at, operation.instruction.area.id, operation.instruction.offset, gather(operation)});
  }
}

Result<BufferKey> ModelChannel::register_buffer(std::span<std::byte> buffer) {
  registered_ = buffer;
  return kKey;
}

void ModelChannel::check(const Instruction& instruction) const {
  std::uint64_t bytes = 0;
  for (const Segment& segment : instruction.segments) {
    bytes += segment.bytes;
    require(!node_.limits.needs_registration ||
                (segment.key == kKey && segment.data >= registered_.data() &&
                 segment.data + segment.bytes <= registered_.data() + registered_.size()),
            "a segment is not registered");
  }
  require(instruction.segments.size() <= node_.limits.max_segments, "too many segments");
  require(bytes > 0 && bytes <= node_.limits.max_instruction_bytes, "an instruction is too large");
  require(instruction.offset + bytes <= instruction.area.bytes, "an instruction leaves its slab");
  require(cut_ || node_.held.contains(instruction.area.id), "an instruction names a slab that is not held");
}

std::size_t ModelChannel::post(std::span<const Instruction> batch) {
  std::size_t accepted = 0;
  for (const Instruction& instruction : batch) {
    std::deque<Operation>& lane = lanes_[instruction.mark == Mark::kUrgent ? 0 : 1];
    if (lane.size() == node_.limits.max_in_flight) break;
    check(instruction);
    const Instant after = lane.empty() ? now_ : lane.back().done_at;
    const bool hangs = node_.hangs_on_writes && instruction.opcode == Opcode::kWrite;
    lane.push_back({instruction,
                    {instruction.segments.begin(), instruction.segments.end()},
                    hangs ? kNever : std::max(after, now_ + up_to(node_.latency, random_))});
    ++accepted;
  }
  if (accepted == 0) return 0;
  require(batch[accepted - 1].mark != Mark::kNone, "a batch does not end in a Barrier");
  node_.traffic.instructions += accepted;
  ++node_.traffic.doorbells;
  ++counters_.doorbells;
  return accepted;
}

Instant ModelChannel::next_news() const {
  if (cut_) return now_;
  Instant earliest = kNever;
  for (const std::deque<Operation>& lane : lanes_) {
    if (!lane.empty()) earliest = std::min(earliest, std::max(lane.front().done_at, node_.silent_until));
  }
  return earliest;
}

bool ModelChannel::arm() {
  armed_ = true;
  return next_news() > now_;
}

std::size_t ModelChannel::poll(std::span<Completion> completions) {
  armed_ = false;
  noticed_break_ = cut_;
  std::size_t count = 0;
  const std::size_t first_lane = random_.below(lanes_.size());
  for (std::size_t turn = 0; turn < lanes_.size() && !cut_ && now_ >= node_.silent_until; ++turn) {
    std::deque<Operation>& lane = lanes_[(first_lane + turn) % lanes_.size()];
    for (; count < completions.size() && !lane.empty() && lane.front().done_at <= now_; lane.pop_front()) {
      completions[count++] = {lane.front().instruction.tag, execute(lane.front())};
    }
  }
  return count;
}

std::vector<std::byte> ModelChannel::gather(const Operation& operation) {
  std::vector<std::byte> bytes;
  for (const Segment& segment : operation.segments) {
    bytes.insert(bytes.end(), segment.data, segment.data + segment.bytes);
  }
  return bytes;
}

Error ModelChannel::execute(const Operation& operation) {
  const std::uint64_t slab = operation.instruction.area.id;
  const bool writes = operation.instruction.opcode == Opcode::kWrite;
  if (writes && node_.fails_writes) return Error::kSystem;
  auto& records = node_.slabs.at(slab).records;
  std::uint64_t offset = operation.instruction.offset;
  for (const Segment& segment : operation.segments) {
    (writes ? node_.traffic.bytes_written : node_.traffic.bytes_read) += segment.bytes;
    if (writes) node_.write(slab, offset, {segment.data, segment.bytes});
    for (std::size_t at = 0; !writes && at < segment.bytes; at += node_.record_bytes) {
      const auto record = records.find(offset + at);
      if (record == records.end()) std::memset(segment.data + at, 0, node_.record_bytes);
      if (record != records.end()) std::ranges::copy(record->second, segment.data + at);
    }
    offset += segment.bytes;
  }
  unsigned& to_corrupt = writes ? node_.writes_to_corrupt : node_.reads_to_corrupt;
  if (to_corrupt > 0) {
    --to_corrupt;
    const Segment& first = operation.segments.front();
    flip_a_bit(
        writes ? std::span(records.at(operation.instruction.offset)) : std::span(first.data, first.bytes),
        random_);
  }
  return Error::kNone;
}

bool ModelChannel::names(std::uint64_t slab) const {
  return std::ranges::any_of(lanes_, [&](const std::deque<Operation>& lane) {
    return std::ranges::any_of(lane, [&](const Operation& at) { return at.instruction.area.id == slab; });
  });
}

}  // namespace farheap::sim

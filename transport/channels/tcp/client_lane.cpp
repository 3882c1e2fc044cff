#include "transport/channels/tcp/client_lane.h"

#include <sys/socket.h>

#include "core/channel/instruction.h"
#include "transport/os/socket.h"

namespace farheap {
namespace {

// The most that one call moves, so that bulk work keeps its thread from a fault only briefly.
constexpr std::size_t kShareBytes = 256 * kKiB;

}  // namespace

bool ClientLane::accept(const Instruction& instruction) {
  const Error refusal = broken_ ? Error::kDisconnected : check_instruction(instruction, kLimits);
  const std::size_t pieces = refusal == Error::kNone ? instruction.segments.size() + 1 : 0;
  if (next_ - oldest_ == kMaxInFlight || !outgoing_.has_room(pieces) || !incoming_.has_room(pieces))
    return false;
  const std::size_t slot = next_++ % kMaxInFlight;
  flights_[slot] = {.tag = instruction.tag, .refusal = refusal};
  ++counters_.instructions;
  if (refusal == Error::kNone) frame(instruction, slot);
  return true;
}

void ClientLane::frame(const Instruction& instruction, std::size_t slot) {
  const auto bytes = static_cast<std::uint32_t>(total_bytes(instruction));
  wire::LaneRequest& request = requests_[slot];
  request = {.opcode = instruction.opcode,
             .mark = instruction.mark,
             .fence = instruction.fence,
             .bytes = bytes,
             .area = instruction.area.id,
             .offset = instruction.offset,
             .operand = instruction.operand,
             .expected = instruction.expected};
  if (instruction.mark == Mark::kUrgent) {
    // Urgent instructions that leave in one send finish together, so the last one speaks for them all.
    if (unsent_urgent_ != nullptr) unsent_urgent_->mark = Mark::kNone;
    unsent_urgent_ = &request;
  }
  Flight& flight = flights_[slot];
  flight.number = ++last_number_;
  outgoing_.push(&request, sizeof request);
  incoming_.push(&replies_[slot], sizeof(wire::LaneReply));
  flight.reply_header_end = incoming_.pushed_bytes();
  const bool writes = instruction.opcode == Opcode::kWrite;
  for (const Segment& segment : instruction.segments)
    (writes ? outgoing_ : incoming_).push(segment.data, segment.bytes);
  flight.request_end = outgoing_.pushed_bytes();
  flight.reply_end = incoming_.pushed_bytes();

  ++counters_.work_requests;
  if (instruction.opcode == Opcode::kRead) counters_.bytes_read += bytes;
  if (!writes) return;
  counters_.bytes_written += bytes;
  last_write_end_ = flight.request_end;
}

void ClientLane::send() {
  unsent_urgent_ = nullptr;
  if (outgoing_.empty()) return;
  const std::uint64_t sent_before = outgoing_.moved_bytes();
  const IoQueue::Outcome outcome = outgoing_.send(socket(), kShareBytes);
  socket_full_ = outcome != IoQueue::Outcome::kMovedAll;
  if (outcome == IoQueue::Outcome::kBroken) {
    receive();  // The node may have said why.
    fail();
  }
  if (outgoing_.moved_bytes() == sent_before) return;
  ++counters_.doorbells;
  if (sent_before < last_write_end_) ++counters_.write_doorbells;
}

void ClientLane::receive() {
  if (incoming_.empty()) return;
  const std::uint64_t received_before = incoming_.moved_bytes();
  if (incoming_.receive(socket(), kShareBytes) == IoQueue::Outcome::kBroken) fail();
  if (incoming_.moved_bytes() != received_before) ++counters_.notifications;
}

std::optional<Error> ClientLane::verdict() const {
  if (oldest_ == next_) return std::nullopt;
  const Flight& flight = flights_[oldest_ % kMaxInFlight];
  if (flight.refusal != Error::kNone) return flight.refusal;
  if (incoming_.moved_bytes() >= flight.reply_header_end) {
    const wire::LaneReply& reply = replies_[oldest_ % kMaxInFlight];
    if (reply.number != flight.number) return Error::kMalformed;
    if (reply.error != Error::kNone) return reply.error;
    if (outgoing_.moved_bytes() < flight.request_end) return Error::kMalformed;
    if (incoming_.moved_bytes() >= flight.reply_end) return Error::kNone;
  }
  return broken_ ? std::optional{Error::kDisconnected} : std::nullopt;
}

std::size_t ClientLane::harvest(std::span<Completion> completions) {
  std::size_t count = 0;
  for (; count < completions.size(); ++count) {
    const std::optional<Error> error = verdict();
    if (!error) break;
    const Flight& flight = flights_[oldest_++ % kMaxInFlight];
    completions[count] = {.tag = flight.tag, .error = *error};
    if (*error == flight.refusal || (broken_ && *error == Error::kDisconnected)) continue;
    // The stream can no longer be trusted, not even the part that has arrived.
    fail();
    for (std::size_t later = oldest_; later < next_; ++later) {
      flights_[later % kMaxInFlight].refusal = Error::kDisconnected;
    }
  }
  return count;
}

std::optional<std::uint32_t> ClientLane::worth_promoting(std::uint64_t tag) {
  std::size_t index = oldest_;
  while (index < next_ && flights_[index % kMaxInFlight].tag != tag) ++index;
  if (index == next_) return std::nullopt;
  Flight& flight = flights_[index % kMaxInFlight];
  if (flight.refusal != Error::kNone || std::exchange(flight.promoted, true) ||
      incoming_.moved_bytes() >= flight.reply_header_end) {
    return std::nullopt;
  }
  // The node reaches a Barrier at once unless it has a write's bytes to receive first.
  for (std::size_t later = index; later < next_; ++later) {
    if (flights_[later % kMaxInFlight].refusal != Error::kNone) continue;
    const wire::LaneRequest& request = requests_[later % kMaxInFlight];
    if (later != index && request.opcode == Opcode::kWrite) break;
    if (request.mark == Mark::kBarrier) return std::nullopt;
  }
  return flight.number;
}

void ClientLane::send_promotion(std::uint32_t number) {
  if (broken_ || !outgoing_.empty()) return;
  promotion_ = {.kind = wire::LaneRequest::Kind::kPromotion, .operand = number};
  outgoing_.push(&promotion_, sizeof promotion_);
  send();
}

void ClientLane::probe_if_idle() {
  if (broken_ || !incoming_.empty()) return;
  char unexpected = 0;
  if (::recv(socket(), &unexpected, 1, MSG_DONTWAIT) >= 0 || !would_block()) fail();
}

void ClientLane::fail() {
  broken_ = true;
  outgoing_.clear();
  incoming_.clear();
}

bool ClientLane::has_work_now() const {
  return verdict().has_value() || (!outgoing_.empty() && !socket_full_);
}

}  // namespace farheap

#include "core/pool/acceptor_link.h"

#include <algorithm>

namespace farheap {

AcceptorLink::AcceptorLink(std::unique_ptr<Channel> channel, const RemoteArea& log,
                           std::optional<std::uint32_t> lane)
    : channel_(std::move(channel)), log_(log), lane_(lane) {}

Result<std::unique_ptr<AcceptorLink>> AcceptorLink::create(std::unique_ptr<Channel> channel,
                                                           const RemoteArea& log,
                                                           std::optional<std::uint32_t> lane) {
  if (log.bytes < kLogBytes || lane >= kLogLanes) {
    return Status{Error::kMalformed,
                  "a member's log has another layout; run the same version of farheap on every host"};
  }
  std::unique_ptr<AcceptorLink> link{new AcceptorLink{std::move(channel), log, lane}};
  const Result<BufferKey> key =
      link->channel_->register_buffer(std::as_writable_bytes(std::span{&link->staging_, 1}));
  if (!key.ok()) return key.status();
  link->key_ = *key;
  return link;
}

Instruction& AcceptorLink::add(Opcode opcode, std::uint64_t offset, void* local, std::size_t bytes) {
  CHECK(in_flight_ == 0);
  CHECK(round_size_ < kMaxRoundInstructions);
  Segment& segment = segments_[round_size_];
  segment = {static_cast<std::byte*>(local), static_cast<std::uint32_t>(bytes), key_};
  return round_[round_size_++] = {
             .opcode = opcode, .area = log_, .offset = offset, .segments = {&segment, 1}};
}

void AcceptorLink::add_swap(const AcceptorWord& word) {
  CHECK(can_propose());
  Instruction& swap = add(Opcode::kCompareSwap, word_offset(word.slot), &staging_.old_words[round_size_],
                          sizeof(std::uint64_t));
  swap.expected = predicted_.word_of(word.slot).pack();
  swap.operand = word.pack();
  CHECK(swap.operand > swap.expected);
}

void AcceptorLink::add_prepare(Ballot ballot) {
  AcceptorWord word = predicted(ballot.slot);
  CHECK(word.slot == ballot.slot);
  CHECK(word.promised < ballot.number);
  CHECK(ballot.number <= kMaxBallot);
  word.promised = ballot.number;
  add_swap(word);
}

void AcceptorLink::add_accept(Ballot ballot, std::span<const std::byte> payload) {
  const AcceptorWord before = predicted(ballot.slot);
  CHECK(before.slot == ballot.slot);
  CHECK(before.promised <= ballot.number);
  const AcceptorWord word{ballot.slot, ballot.number, ballot.number,
                          lane_.value_or(0) * 2 + spare_buffer_[ballot.slot % kLogWords]};
  // The lane keeps order, so whoever sees the new word finds the whole payload behind it.
  add(Opcode::kWrite, payload_offset(word), staging_.outgoing.data(),
      seal_payload(word, payload, staging_.outgoing));
  add_swap(word);
}

void AcceptorLink::add_read_head() { add(Opcode::kRead, 0, &staging_.head, sizeof(LogHead)); }

void AcceptorLink::add_read_payload(const AcceptorWord& word) {
  payload_word_.reset();
  wanted_payload_ = word;
  add(Opcode::kRead, payload_offset(word), staging_.incoming.data(), kLogBufferBytes);
}

void AcceptorLink::post() {
  if (round_size_ == 0) return;
  round_[round_size_ - 1].mark = Mark::kBarrier;
  in_flight_ = round_size_;
  // An empty queue always has room for a round, unless the channel has broken.
  if (channel_->post(std::span{round_}.first(round_size_)) != round_size_) failed_ = true;
}

void AcceptorLink::poll() {
  std::array<Completion, kMaxRoundInstructions> completions;
  const std::size_t count = channel_->poll(completions);
  for (const Completion& completion : std::span{completions}.first(count)) {
    if (completion.error != Error::kNone) failed_ = true;
  }
  in_flight_ -= count;
  if (count > 0 && in_flight_ == 0 && !failed_) finish_round();
}

void AcceptorLink::finish_round() {
  for (std::size_t index = 0; index < round_size_; ++index) {
    const Instruction& instruction = round_[index];
    if (instruction.opcode == Opcode::kCompareSwap) {
      finish_swap(instruction, staging_.old_words[index]);
    } else if (instruction.opcode == Opcode::kRead && instruction.offset == 0) {
      predicted_ = head_ = staging_.head;
      ++head_reads_;
    } else if (instruction.opcode == Opcode::kRead) {
      payload_word_ = wanted_payload_;
    }
  }
  round_size_ = 0;
}

void AcceptorLink::finish_swap(const Instruction& swap, std::uint64_t old_word) {
  const AcceptorWord word = AcceptorWord::unpack(swap.operand);
  const std::size_t place = word.slot % kLogWords;
  if (old_word != swap.expected) {
    predicted_.words[place] = old_word;
    return;
  }
  predicted_.words[place] = installed_.words[place] = swap.operand;
  if (word.accepted == word.promised) spare_buffer_[place] ^= 1;
}

void AcceptorLink::predict_at_least(const LogHead& head) {
  for (std::size_t place = 0; place < kLogWords; ++place) {
    predicted_.words[place] = std::max(predicted_.words[place], head.words[place]);
  }
}

std::optional<std::span<const std::byte>> AcceptorLink::payload() const {
  if (!payload_word_) return std::nullopt;
  return open_payload(*payload_word_, staging_.incoming);
}

}  // namespace farheap

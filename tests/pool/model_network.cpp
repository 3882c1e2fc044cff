#include "tests/pool/model_network.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace farheap::testing {

std::optional<std::span<const std::byte>> ModelLog::payload_of(const AcceptorWord& word) const {
  const auto buffer = buffers.find(payload_offset(word));
  return buffer == buffers.end() ? std::nullopt : open_payload(word, buffer->second);
}

void Referee::report(std::string violation) {
  if (violation_.empty()) violation_ = std::move(violation);
}

void Referee::on_acceptance(const ModelLog& log, const AcceptorWord& word) {
  const auto payload = log.payload_of(word);
  if (!payload) return report(format_text("a word of slot %u points at no payload", word.slot));
  std::vector<MemberId>& voters = votes_[{payload->begin(), payload->end()}][word.accepted];
  if (std::ranges::count(voters, log.owner) == 0) voters.push_back(log.owner);

  const Membership value = *decode_membership(*payload);
  if (value.version != word.slot || std::ranges::count(value.voters, log.owner) == 0) {
    return report(format_text("a stranger to slot %u voted in it", word.slot));
  }
  if (voters.size() < majority_of(value.voters.size())) return;
  if (decided_.emplace(word.slot, value).first->second != value) {
    report(format_text("two different decisions for slot %u", word.slot));
  }
  const auto before = decided_.find(word.slot - 1);
  if (word.slot > 2 && (before == decided_.end() || before->second.acceptors != value.voters)) {
    report(format_text("slot %u was decided by voters that the slot before it did not choose", word.slot));
  }
}

void Referee::on_write(const ModelLog& log) {
  for (const std::uint64_t packed : log.head.words) {
    const AcceptorWord word = AcceptorWord::unpack(packed);
    if (word.accepted != 0 && !log.payload_of(word)) {
      report(format_text("an accepted payload of slot %u was overwritten", word.slot));
    }
  }
}

void Referee::on_learned(const Membership& membership) {
  const auto decision = decided_.find(membership.version);
  if (decision == decided_.end() || decision->second != membership) {
    report(format_text("a member learned for slot %u what was not decided", membership.version));
  }
}

class ModelConnection::ModelChannel final : public Channel {
 public:
  explicit ModelChannel(std::shared_ptr<ModelConnection> connection) : connection_(std::move(connection)) {}
  ~ModelChannel() override { connection_->sever(); }

  ChannelLimits limits() const override { return {16, 1, kLogBufferBytes, false}; }
  const ChannelCounters& counters() const override { return counters_; }
  Result<BufferKey> register_buffer(std::span<std::byte> /*buffer*/) override { return BufferKey{1}; }
  void promote(std::uint64_t /*tag*/) override {}
  bool arm() override { return connection_->delivered_ == 0; }
  int descriptor() const override { return -1; }
  bool broken() const override { return connection_->severed_; }

  std::size_t post(std::span<const Instruction> batch) override {
    ++counters_.doorbells;
    counters_.instructions += batch.size();
    std::deque<Operation>& operations = connection_->operations_;
    for (const Instruction& instruction : batch) {
      const Segment local = instruction.segments.front();
      operations.push_back({instruction, local});
      if (instruction.opcode == Opcode::kWrite)
        operations.back().bytes.assign(local.data, local.data + local.bytes);
    }
    if (connection_->rule_ == BrokenRule::kSwapOvertakesPayload && batch.front().opcode == Opcode::kWrite) {
      const std::size_t first = operations.size() - batch.size();
      std::swap(operations[first], operations[first + 1]);
    }
    return batch.size();
  }

  std::size_t poll(std::span<Completion> completions) override {
    std::size_t count = 0;
    for (; count < completions.size() && connection_->delivered_ > 0 && !broken(); ++count) {
      const Operation& operation = connection_->operations_.front();
      if (operation.instruction.opcode != Opcode::kWrite)
        std::ranges::copy(operation.bytes, operation.local.data);
      completions[count] = {operation.instruction.tag};
      connection_->operations_.pop_front();
      --connection_->delivered_;
      --connection_->executed_;
    }
    return count;
  }

 private:
  std::shared_ptr<ModelConnection> connection_;
  ChannelCounters counters_;
};

std::unique_ptr<AcceptorLink> ModelConnection::open(const std::shared_ptr<ModelConnection>& connection,
                                                    std::uint32_t preferred_lane) {
  ModelLog& log = *connection->log_;
  const std::optional<std::uint32_t> lane =
      connection->rule_ == BrokenRule::kProposersShareALane
          ? 0
          : log.lanes.lend(connection->writer(), preferred_lane, log.head);
  return std::move(
      *AcceptorLink::create(std::make_unique<ModelChannel>(connection), {.bytes = kLogBytes}, lane));
}

void ModelConnection::sever() {
  severed_ = true;
  if (rule_ == BrokenRule::kLaneLentWhileWritesMayLand) log_->lanes.take_back(writer());
}

void ModelConnection::close() {
  sever();
  operations_.clear();
  executed_ = delivered_ = 0;
  log_->lanes.take_back(writer());
}

bool ModelConnection::execute() {
  if (executed_ == operations_.size()) return false;
  Operation& operation = operations_[executed_];
  if (operation.instruction.opcode == Opcode::kWrite && !write(operation)) return true;
  if (operation.instruction.opcode == Opcode::kRead) read(operation);
  if (operation.instruction.opcode == Opcode::kCompareSwap) swap(operation);
  ++executed_;
  return true;
}

// The second half lands first, as it may on hardware. True when all has landed.
bool ModelConnection::write(Operation& operation) {
  std::vector<std::byte>& buffer = log_->buffers[operation.instruction.offset];
  buffer.resize(std::max(buffer.size(), operation.bytes.size()));
  const std::size_t half = operation.bytes.size() / 2;
  const std::size_t start = operation.half_written ? 0 : half;
  const std::size_t end = operation.half_written ? half : operation.bytes.size();
  std::memcpy(buffer.data() + start, operation.bytes.data() + start, end - start);
  referee_.on_write(*log_);
  return std::exchange(operation.half_written, true);
}

void ModelConnection::read(Operation& operation) {
  const auto head = std::as_bytes(std::span{&log_->head, 1});
  if (operation.instruction.offset == 0) {
    operation.bytes.assign(head.begin(), head.end());
  } else {
    operation.bytes = log_->buffers[operation.instruction.offset];
  }
}

void ModelConnection::swap(Operation& operation) {
  const Instruction& instruction = operation.instruction;
  std::uint64_t& word = log_->head.words[instruction.offset / sizeof word];
  const std::uint64_t old_word = rule_ == BrokenRule::kSwapDoesNotCompare ? instruction.expected : word;
  const auto old_bytes = std::as_bytes(std::span{&old_word, 1});
  operation.bytes.assign(old_bytes.begin(), old_bytes.end());
  if (old_word != instruction.expected) return;

  AcceptorWord next = AcceptorWord::unpack(instruction.operand);
  const bool is_acceptance = next.accepted == next.promised;
  if (!is_acceptance && rule_ == BrokenRule::kPromiseForgetsAcceptance) next.accepted = 0;
  word = next.pack();
  if (is_acceptance) referee_.on_acceptance(*log_, next);
}

Member model_member(std::uint64_t id, std::size_t place) {
  return {.id = MemberId{id},
          .url = {.host = "node", .port = static_cast<std::uint16_t>(place)},
          .host = "host" + std::to_string(place),
          .capacity_bytes = kGiB};
}

}  // namespace farheap::testing

#include "transport/channels/rdma/send_queue.h"

#include <algorithm>

#include "core/channel/instruction.h"
#include "transport/os/clock.h"

namespace farheap {
namespace {

void describe_remote_side(const Instruction& instruction, ibv_send_wr& request) {
  const std::uint64_t address = instruction.area.address + instruction.offset;
  const std::uint32_t key = instruction.area.key;
  switch (instruction.opcode) {
    case Opcode::kRead:
    case Opcode::kWrite:
      request.opcode = instruction.opcode == Opcode::kRead ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE;
      request.wr.rdma = {.remote_addr = address, .rkey = key};
      return;
    case Opcode::kCompareSwap:
      request.opcode = IBV_WR_ATOMIC_CMP_AND_SWP;
      request.wr.atomic = {.remote_addr = address,
                           .compare_add = instruction.expected,
                           .swap = instruction.operand,
                           .rkey = key};
      return;
    case Opcode::kFetchAdd:
      request.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD;
      request.wr.atomic = {.remote_addr = address, .compare_add = instruction.operand, .rkey = key};
      return;
  }
}

Error error_of(ibv_wc_status status) {
  if (status == IBV_WC_REM_ACCESS_ERR) return Error::kDenied;
  return status == IBV_WC_REM_INV_REQ_ERR ? Error::kInvalid : Error::kDisconnected;
}

}  // namespace

SendQueue::SendQueue(const Setup& setup, std::unique_ptr<NotifyPolicy> policy, ChannelCounters& counters)
    : setup_(setup), policy_(std::move(policy)), counters_(counters) {
  chain_.reserve(setup.limits.max_in_flight);
  chain_pieces_.reserve(setup.limits.max_in_flight * setup.limits.max_segments);
}

void SendQueue::chain(const Instruction& instruction, std::span<const ibv_sge> pieces, Instant now) {
  flight(next_++) = {.tag = instruction.tag};
  last_posted_ = next_;
  ibv_send_wr request{.wr_id = next_,
                      .sg_list = chain_pieces_.data() + chain_pieces_.size(),
                      .num_sge = static_cast<int>(pieces.size())};
  chain_pieces_.insert(chain_pieces_.end(), pieces.begin(), pieces.end());
  describe_remote_side(instruction, request);
  if (instruction.fence) request.send_flags |= IBV_SEND_FENCE;
  if (policy_->on_completion(instruction.mark, now)) {
    request.send_flags |= IBV_SEND_SIGNALED;
    last_signalled_ = next_;
    policy_->on_announced(now);
  }
  const std::uint64_t bytes = total_bytes(instruction);
  if (instruction.opcode == Opcode::kRead) counters_.bytes_read += bytes;
  if (instruction.opcode == Opcode::kWrite) {
    counters_.bytes_written += bytes;
    chain_writes_ = true;
    if (bytes > 0 && bytes <= setup_.max_inline_bytes) request.send_flags |= IBV_SEND_INLINE;
  }
  chain_.push_back(request);
  if (chain_.size() > 1) chain_[chain_.size() - 2].next = &chain_.back();
  ++counters_.work_requests;
}

void SendQueue::refuse(std::uint64_t tag, Error error) {
  flight(next_++) = {.tag = tag, .error = error};
  skip_refused();
}

void SendQueue::ring() {
  if (chain_.empty()) return;
  post(chain_.front());
  if (std::exchange(chain_writes_, false)) ++counters_.write_doorbells;
  chain_.clear();
  chain_pieces_.clear();
}

void SendQueue::signal_tail() {
  if (!has_silent_tail() || failed_) return;
  // A write of no bytes names no memory, and its completion comes after all before it.
  ibv_send_wr empty{.wr_id = last_posted_, .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED};
  last_signalled_ = last_posted_;
  policy_->on_announced(monotonic_now());
  ++counters_.work_requests;
  post(empty);
}

void SendQueue::post(ibv_send_wr& first) {
  ibv_send_wr* rejected = nullptr;
  failed_ |= ibv_post_send(setup_.queue, &first, &rejected) != 0;
  ++counters_.doorbells;
}

bool SendQueue::is_in_silent_tail(std::uint64_t tag) const {
  for (std::uint64_t index = std::max(last_signalled_, finished_); index < last_posted_; ++index) {
    if (flights_[index % kMaxInFlight].tag == tag) return true;
  }
  return false;
}

void SendQueue::collect() {
  if (idle() || failed_) return;
  std::array<ibv_wc, kCompletionsPerPoll> reports;
  const int count = ibv_poll_cq(setup_.completions, reports.size(), reports.data());
  failed_ = count < 0;
  for (const ibv_wc& report : std::span{reports}.first(std::max(count, 0))) {
    ++counters_.notifications;
    if (report.status != IBV_WC_SUCCESS) {
      if (report.wr_id > finished_) flight(report.wr_id - 1).error = error_of(report.status);
      failed_ = true;
      return;
    }
    finished_ = report.wr_id;
    skip_refused();
  }
}

void SendQueue::skip_refused() {
  while (!failed_ && finished_ < next_ && flight(finished_).error != Error::kNone) ++finished_;
}

std::size_t SendQueue::harvest(std::span<Completion> completions) {
  const std::size_t count = std::min<std::uint64_t>(completions.size(), finished_ - oldest_);
  for (Completion& completion : completions.first(count)) {
    const Flight& done = flight(oldest_++);
    completion = {.tag = done.tag, .error = done.error};
  }
  return count;
}

void SendQueue::abandon() {
  failed_ = true;
  for (; finished_ < next_; ++finished_) {
    if (flight(finished_).error == Error::kNone) flight(finished_).error = Error::kDisconnected;
  }
}

}  // namespace farheap

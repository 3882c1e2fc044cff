#include "transport/server/lane.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>

#include "core/channel/instruction.h"
#include "transport/channels/shm/shared_words.h"
#include "transport/os/clock.h"
#include "transport/os/socket.h"

namespace farheap {
namespace {

using wire::LaneReply;
using wire::LaneRequest;

// Urgent lanes are served between turns, so this bounds how long bulk bytes can delay them.
constexpr std::size_t kTurnBytes = 128 * kKiB;
// From this size, one more system call for each write costs less than copying it out of staging.
constexpr std::size_t kLargeWriteBytes = 16 * kKiB;

bool is_well_formed(const LaneRequest& request) {
  return request.kind == LaneRequest::Kind::kInstruction && request.mark <= Mark::kBarrier &&
         request.fence <= 1 && request.bytes <= kMaxInstructionBytes;
}

}  // namespace

Lane::Lane(Descriptor socket, const Owner& owner, const Holdings& holdings,
           std::unique_ptr<NotifyPolicy> policy, Host& host, NodeStats& stats,
           std::recursive_mutex& node_lock)
    : socket_(std::move(socket)),
      owner_(owner),
      holdings_(holdings),
      policy_(std::move(policy)),
      host_(host),
      stats_(stats),
      node_lock_(node_lock) {}

// The lane may have been cut off by the time that this returns.
template <typename Call>
auto Lane::moving_bytes(Call call) {
  if (uses_regions_) return call();
  std::unique_lock moving{moving_};
  node_lock_.unlock();
  const auto result = call();
  moving.unlock();
  node_lock_.lock();
  return result;
}

void Lane::cut_off() {
  const std::lock_guard moving{moving_};
  closed_ = true;
}

bool Lane::serve(bool readable) {
  turn_bytes_left_ = kTurnBytes;
  socket_full_ = false;
  send();
  execute_staged();
  while (readable && !stalled_ && !closed_ && turn_bytes_left_ > 0) {
    readable = receive();
    execute_staged();
  }
  if (deadline() != kNever && monotonic_now() >= deadline()) announce();
  return !closed_;
}

void Lane::promote(std::uint32_t number) {
  const bool is_done = static_cast<std::int32_t>(number - last_number_) <= 0;
  promotion_due_ |= is_done;
  if (!is_done && (!promoted_ || static_cast<std::int32_t>(number - *promoted_) < 0)) promoted_ = number;
}

std::uint32_t Lane::events() const {
  return (stalled_ ? 0U : EPOLLIN) | (has_announced_bytes() ? EPOLLOUT : 0U);
}

Instant Lane::deadline() const { return promotion_due_ ? Instant{} : policy_->deadline(); }

// Returns whether the socket may have more.
bool Lane::receive() {
  if (staged_begin_ > 0) std::memmove(staging_.data(), staged().data(), staged().size());
  staged_end_ -= std::exchange(staged_begin_, 0);
  const std::size_t direct = std::min(write_.missing.size(), turn_bytes_left_);
  std::size_t ahead = staging_.size() - staged_end_;
  // Large writes come in runs, so take only the next header along, and receive the next bytes in place too.
  if (direct > 0 && last_write_was_large_) ahead = sizeof(LaneRequest);
  if (direct < write_.missing.size()) ahead = 0;
  std::array<iovec, 2> pieces{{{write_.missing.data(), direct}, {&staging_[staged_end_], ahead}}};
  msghdr message{.msg_iov = pieces.data(), .msg_iovlen = pieces.size()};
  const ssize_t result = moving_bytes([&] { return ::recvmsg(socket(), &message, MSG_DONTWAIT); });
  closed_ |= result == 0 || (result < 0 && !would_block());
  if (closed_ || result < 0) return false;
  const auto received = static_cast<std::size_t>(result);
  const std::size_t in_place = std::min(received, direct);
  turn_bytes_left_ -= std::min(received, turn_bytes_left_);
  staged_end_ += received - in_place;
  write_.missing = write_.missing.subspan(in_place);
  if (write_.area != nullptr && write_.missing.empty()) finish_write();
  return received == direct + ahead;
}

void Lane::execute_staged() {
  stalled_ = false;
  while (!refused_ && !closed_ && write_.area == nullptr && staged().size() >= sizeof(LaneRequest)) {
    LaneRequest request;
    std::memcpy(&request, staged().data(), sizeof request);
    if (!has_room_for(request)) announce();
    stalled_ = !has_room_for(request);
    if (closed_ || stalled_ || !execute(request)) return;
  }
  if (refused_) staged_begin_ = staged_end_;
}

bool Lane::has_room_for(const LaneRequest& request) const {
  // A read takes its bytes only as they are sent, so a fence waits for that.
  if (request.fence != 0 && !sources_.empty()) return false;
  return replies_.has_room(2) && sources_.size() < kMaxInFlight &&
         scratch_used_ + sizeof(LaneReply) + kMaxUntornBytes <= scratch_.size();
}

bool Lane::execute(const LaneRequest& request) {
  if (request.kind == LaneRequest::Kind::kPromotion && owner_.urgent) {
    staged_begin_ += sizeof request;
    host_.on_promotion(owner_, static_cast<std::uint32_t>(request.operand));
    return true;
  }
  const auto holding = holdings_.find(request.area);
  Error error = Error::kDenied;
  if (holding != holdings_.end())
    error = check_access(holding->second.grant, request.opcode, request.offset, request.bytes);
  if (!is_well_formed(request)) error = Error::kMalformed;
  if (error != Error::kNone) {
    refuse(error);
    return true;
  }
  const bool must_not_tear = request.opcode == Opcode::kWrite && request.bytes <= kMaxUntornBytes;
  if (must_not_tear && staged().size() < sizeof request + request.bytes) return false;

  staged_begin_ += sizeof request;
  ++stats_.instructions;
  const std::shared_ptr<Area>& area = holding->second.area;
  uses_regions_ |= area->is_region;
  if (request.opcode == Opcode::kRead) {
    read(request, area);
  } else if (request.opcode == Opcode::kWrite) {
    write(request, area);
  } else {
    const std::uint64_t old =
        apply_atomic(area->data() + request.offset, request.opcode, request.operand, request.expected);
    std::memcpy(queue_reply(Error::kNone, sizeof old).data(), &old, sizeof old);
    if (!area->watchers.empty()) host_.on_watched_area_changed(*area);
    complete(request.mark);
  }
  return true;
}

void Lane::read(const LaneRequest& request, const std::shared_ptr<Area>& area) {
  std::byte* const source = area->data() + request.offset;
  stats_.bytes_read += request.bytes;
  if (area->is_region && request.bytes <= kMaxUntornBytes) {
    read_shared(source, queue_reply(Error::kNone, request.bytes));
  } else {
    queue_reply(Error::kNone, 0);
    replies_.push(source, request.bytes);
    if (sources_.empty() || sources_.back() != area) sources_.push_back(area);
  }
  complete(request.mark);
}

void Lane::write(const LaneRequest& request, const std::shared_ptr<Area>& area) {
  const std::span<std::byte> target{area->data() + request.offset, request.bytes};
  const std::span<std::byte> arrived = staged().first(std::min(staged().size(), target.size()));
  if (area->is_region) {
    write_shared(target.data(), arrived);
  } else {
    std::memcpy(target.data(), arrived.data(), arrived.size());
  }
  staged_begin_ += arrived.size();
  stats_.bytes_written += request.bytes;
  last_write_was_large_ = request.bytes >= kLargeWriteBytes;
  write_ = {.area = area, .missing = target.subspan(arrived.size()), .mark = request.mark};
  if (write_.missing.empty()) finish_write();
}

void Lane::finish_write() {
  const std::shared_ptr<Area> area = std::move(write_.area);
  queue_reply(Error::kNone, 0);
  if (!area->watchers.empty()) host_.on_watched_area_changed(*area);
  complete(write_.mark);
}

void Lane::refuse(Error error) {
  ++stats_.refusals;
  refused_ = true;
  queue_reply(error, 0);
  announce();
}

// Returns the room for `copied_bytes` that follows the header.
std::span<std::byte> Lane::queue_reply(Error error, std::size_t copied_bytes) {
  const LaneReply reply{.number = ++last_number_, .error = error};
  const std::span<std::byte> bytes = std::span{scratch_}.subspan(scratch_used_, sizeof reply + copied_bytes);
  std::memcpy(bytes.data(), &reply, sizeof reply);
  scratch_used_ += bytes.size();
  replies_.push(bytes.data(), bytes.size());
  return bytes.subspan(sizeof reply);
}

void Lane::complete(Mark mark) {
  const bool is_promoted = promoted_ == last_number_;
  if (is_promoted) promoted_.reset();
  if (policy_->on_completion(is_promoted ? Mark::kUrgent : mark, monotonic_now())) announce();
}

void Lane::announce() {
  promotion_due_ = false;
  if (announced_end_ < replies_.pushed_bytes()) {
    announced_end_ = replies_.pushed_bytes();
    ++stats_.notifications;
    policy_->on_announced(monotonic_now());
  }
  send();
}

void Lane::send() {
  if (closed_ || !has_announced_bytes() || socket_full_ || turn_bytes_left_ == 0) return;
  const std::uint64_t sent_before = replies_.moved_bytes();
  const std::size_t bytes = std::min(announced_end_ - sent_before, turn_bytes_left_);
  const IoQueue::Outcome outcome = moving_bytes([&] { return replies_.send(socket(), bytes); });
  turn_bytes_left_ -= replies_.moved_bytes() - sent_before;
  socket_full_ = outcome != IoQueue::Outcome::kMovedAll;
  closed_ |= outcome == IoQueue::Outcome::kBroken;
  if (!replies_.empty()) return;
  scratch_used_ = 0;
  sources_.clear();
  // Closing with input unread would reset the connection, and could lose the refusal.
  if (refused_) ::shutdown(socket(), SHUT_WR);
}

}  // namespace farheap

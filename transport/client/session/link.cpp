#include "transport/client/session/link.h"

#include <poll.h>

#include "transport/os/clock.h"

namespace farheap {
namespace {

constexpr auto kFullSocketPatience = std::chrono::seconds{1};
// Each watch fires once and news waits to be seen, so an honest node stays well below this.
constexpr std::size_t kMaxUnasked = 4 * kMaxWatches;

}  // namespace

Result<wire::Frame> Link::await_reply(Instant deadline) {
  ++replies_owed_;
  while (state_ != State::kClosed) {
    stream_.flush();  // If this fails, the node may still have said why.
    if (std::optional<wire::Frame> reply = sort_arrivals()) {
      state_ = State::kGood;
      if (reply->error != Error::kNone) return Status{reply->error, std::move(reply->body)};
      return std::move(*reply);
    }
    if (stream_.malformed() || unasked_.size() > kMaxUnasked) return fail_as_malformed();
    if (!wait_for(socket(), stream_.unsent_bytes() > 0 ? POLLIN | POLLOUT : POLLIN, deadline)) {
      state_ = State::kLate;
      return Status{Error::kTimedOut, "it did not answer in time"};
    }
    if (!stream_.fill()) state_ = State::kClosed;
  }
  return Status{Error::kDisconnected, "the connection is lost"};
}

std::optional<wire::Frame> Link::sort_arrivals() {
  while (std::optional<wire::Frame> frame = stream_.next()) {
    if (frame->type != wire::Type::kReply) {
      frame->passed.reset();
      unasked_.push_back(std::move(*frame));
    } else if (replies_owed_ > 0) {
      --replies_owed_;
      if (replies_owed_ == 0) return frame;
    }
  }
  return std::nullopt;
}

std::optional<wire::Frame> Link::take_unasked() {
  sort_arrivals();
  if (unasked_.empty() && good()) {
    if (!stream_.fill()) state_ = State::kClosed;
    sort_arrivals();
  }
  if (stream_.malformed()) state_ = State::kClosed;
  if (unasked_.empty()) return std::nullopt;
  wire::Frame frame = std::move(unasked_.front());
  unasked_.pop_front();
  return frame;
}

void Link::flush_briefly() {
  const Instant deadline = good() ? deadline_in(kFullSocketPatience) : Instant{};
  while (stream_.flush()) {
    if (stream_.unsent_bytes() == 0) return;
    if (!wait_for(socket(), POLLOUT, deadline)) return mark_late();
  }
  state_ = State::kClosed;
}

void Link::mark_late() {
  if (good()) state_ = State::kLate;
}

Status Link::fail_as_malformed() {
  state_ = State::kClosed;
  return {Error::kMalformed, "its answer is not farheap's protocol; check the address and the port"};
}

}  // namespace farheap

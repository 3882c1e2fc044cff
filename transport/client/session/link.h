// The client's end of a control connection: requests and their replies, each within a deadline.
// One thread at a time.
#pragma once

#include <deque>
#include <optional>

#include "transport/wire/frame_stream.h"

namespace farheap {

class Link {
 public:
  Link() = default;
  explicit Link(Descriptor socket) : stream_(std::move(socket)), state_(State::kGood) {}

  // `passed` gets the descriptor that came with the reply. After a timeout the link is `late`: a further
  // call still works, and drops the replies that were given up on.
  template <typename Request>
  Result<typename Request::Reply> call(const Request& request, Instant deadline,
                                       Descriptor* passed = nullptr) {
    stream_.queue(request);
    Result<wire::Frame> frame = await_reply(deadline);
    if (!frame.ok()) return frame.status();
    std::optional<typename Request::Reply> reply = wire::decode<typename Request::Reply>(frame->body);
    if (!reply) return fail_as_malformed();
    if (passed != nullptr) *passed = std::move(frame->passed);
    return std::move(*reply);
  }

  // Sends a message that takes no reply, waiting only if the socket is full, and then briefly.
  template <typename Message>
  void tell(const Message& message) {
    stream_.queue(message);
    flush_briefly();
  }
  // The same, but it leaves with the next call.
  template <typename Message>
  void prepend(const Message& message) {
    stream_.queue(message);
  }

  // The next frame that is not a reply, without waiting.
  std::optional<wire::Frame> take_unasked();
  // Drops those that came before the latest reply.
  void drop_unasked() { unasked_.clear(); }

  bool good() const { return state_ == State::kGood; }
  bool late() const { return state_ == State::kLate; }
  void mark_late();
  Status fail_as_malformed();

  wire::FrameStream& stream() { return stream_; }
  int socket() const { return stream_.socket(); }

 private:
  enum class State : std::uint8_t { kGood, kLate, kClosed };

  Result<wire::Frame> await_reply(Instant deadline);
  // Goes through the frames that have arrived, up to the reply to the latest request.
  std::optional<wire::Frame> sort_arrivals();
  void flush_briefly();

  wire::FrameStream stream_;
  State state_ = State::kClosed;
  std::size_t replies_owed_ = 0;
  std::deque<wire::Frame> unasked_;
};

}  // namespace farheap

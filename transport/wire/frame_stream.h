// A control connection cut into frames, for either end. No call blocks. One thread at a time.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "transport/os/descriptor.h"
#include "transport/wire/codec.h"
#include "transport/wire/messages.h"

namespace farheap::wire {

// The same in every version of the protocol.
struct FrameHeader {
  std::uint32_t body_bytes = 0;
  Type type = Type::kReply;
  Error error = Error::kNone;  // In a reply, whose body is then the message.
  std::uint8_t passes_descriptor = 0;
  std::uint8_t padding = 0;
};
static_assert(sizeof(FrameHeader) == 8);

struct Frame {
  Type type = Type::kReply;
  Error error = Error::kNone;
  std::string body;
  Descriptor passed;  // Invalid if none was sent, or if this process had no room for it.
};

class FrameStream {
 public:
  FrameStream() = default;
  explicit FrameStream(Descriptor socket) : socket_(std::move(socket)) {}

  // At most one frame that passes a descriptor may wait to be sent.
  void queue(Frame frame);
  template <Message T>
  void queue(const T& message) {
    queue(Frame{.type = T::kType, .body = encode(message)});
  }

  // Sends what the socket takes. On failure it drops the rest and shuts the socket down, so that `fill`
  // gives what had arrived and then reports the end.
  bool flush();
  std::size_t unsent_bytes() const { return output_.size(); }
  bool is_passing() const { return to_pass_.valid(); }

  // Receives once. False if the connection is closed or broken.
  bool fill();
  // The next whole frame. One that is over kMaxFrameBytes makes the stream `malformed` instead.
  std::optional<Frame> next();
  bool malformed() const { return malformed_; }
  bool has_input() const { return !input_.empty(); }

  int socket() const { return socket_.get(); }
  // For a connection that turns into a lane.
  Descriptor take_socket() { return std::move(socket_); }

 private:
  Descriptor socket_;
  std::string input_;
  std::string output_;
  Descriptor to_pass_;
  std::vector<Descriptor> received_;
  bool malformed_ = false;
};

}  // namespace farheap::wire

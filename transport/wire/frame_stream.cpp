#include "transport/wire/frame_stream.h"

#include <array>
#include <cstring>

#include "transport/os/socket.h"

namespace farheap::wire {
namespace {

constexpr std::size_t kReceiveBytes = 4 * kKiB;

}  // namespace

void FrameStream::queue(Frame frame) {
  CHECK(frame.body.size() <= kMaxFrameBytes);
  const FrameHeader header{.body_bytes = static_cast<std::uint32_t>(frame.body.size()),
                           .type = frame.type,
                           .error = frame.error,
                           .passes_descriptor = frame.passed.valid()};
  output_.append(reinterpret_cast<const char*>(&header), sizeof header);
  output_ += frame.body;
  if (!frame.passed.valid()) return;
  CHECK(!is_passing());
  to_pass_ = std::move(frame.passed);
}

bool FrameStream::flush() {
  if (output_.empty()) return true;
  const std::span<const Descriptor> passed{&to_pass_, is_passing() ? 1U : 0U};
  const ssize_t sent = send_with_descriptors(socket(), std::as_bytes(std::span{output_}), passed);
  if (sent < 0 && would_block()) return true;
  output_.erase(0, sent < 0 ? output_.size() : sent);
  to_pass_.reset();
  if (sent < 0) ::shutdown(socket(), SHUT_RDWR);
  return sent >= 0;
}

bool FrameStream::fill() {
  std::array<char, kReceiveBytes> bytes;
  const ssize_t count =
      receive_with_descriptors(socket(), std::as_writable_bytes(std::span{bytes}), received_);
  if (count <= 0) return count < 0 && would_block();
  input_.append(bytes.data(), count);
  malformed_ |= received_.size() > kMaxPassedDescriptors;
  return true;
}

std::optional<Frame> FrameStream::next() {
  FrameHeader header;
  if (malformed_ || input_.size() < sizeof header) return std::nullopt;
  std::memcpy(&header, input_.data(), sizeof header);
  malformed_ = header.body_bytes > kMaxFrameBytes || header.passes_descriptor > 1 || header.padding != 0;
  if (malformed_ || input_.size() < sizeof header + header.body_bytes) return std::nullopt;
  Frame frame{
      .type = header.type, .error = header.error, .body = input_.substr(sizeof header, header.body_bytes)};
  input_.erase(0, sizeof header + header.body_bytes);
  if (header.passes_descriptor != 0 && !received_.empty()) {
    frame.passed = std::move(received_.front());
    received_.erase(received_.begin());
  }
  return frame;
}

}  // namespace farheap::wire

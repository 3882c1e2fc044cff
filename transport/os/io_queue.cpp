#include "transport/os/io_queue.h"

#include <sys/socket.h>

#include <algorithm>
#include <climits>

#include "transport/os/socket.h"

namespace farheap {

std::span<iovec> rest_after(std::span<iovec> pieces, std::size_t bytes) {
  for (; !pieces.empty() && bytes >= pieces.front().iov_len; pieces = pieces.subspan(1))
    bytes -= pieces.front().iov_len;
  if (pieces.empty()) return pieces;
  pieces.front() = {static_cast<std::byte*>(pieces.front().iov_base) + bytes, pieces.front().iov_len - bytes};
  return pieces;
}

// Left uninitialised, so that only the part that is used takes memory.
IoQueue::IoQueue(std::size_t max_pieces)
    : pieces_(std::make_unique_for_overwrite<iovec[]>(max_pieces)), capacity_(max_pieces) {}

void IoQueue::push(const void* data, std::size_t bytes) {
  if (bytes == 0) return;
  pushed_bytes_ += bytes;
  if (!empty()) {
    iovec& last = pieces_[end_ - 1];
    if (static_cast<std::byte*>(last.iov_base) + last.iov_len == data) {
      last.iov_len += bytes;
      return;
    }
  }
  CHECK(has_room(1));
  if (end_ == capacity_) {
    std::copy(pieces_.get() + begin_, pieces_.get() + end_, pieces_.get());
    end_ -= std::exchange(begin_, 0);
  }
  pieces_[end_++] = {const_cast<void*>(data), bytes};
}

void IoQueue::clear() {
  begin_ = end_ = 0;
  pushed_bytes_ = moved_bytes_;
}

void IoQueue::consume(std::size_t bytes) {
  moved_bytes_ += bytes;
  begin_ = end_ - rest_after({&pieces_[begin_], end_ - begin_}, bytes).size();
  if (empty()) clear();
}

template <typename Call>
IoQueue::Outcome IoQueue::move(std::size_t max_bytes, Call call) {
  CHECK(!empty());
  CHECK(max_bytes > 0);
  msghdr message{.msg_iov = &pieces_[begin_]};
  const std::size_t max_pieces = std::min<std::size_t>(end_ - begin_, IOV_MAX);
  std::size_t offered = 0;
  while (message.msg_iovlen < max_pieces && offered < max_bytes) {
    offered += message.msg_iov[message.msg_iovlen++].iov_len;
  }
  const std::size_t excess = offered - std::min(offered, max_bytes);
  iovec& last = message.msg_iov[message.msg_iovlen - 1];
  last.iov_len -= excess;
  const ssize_t moved = call(message);
  last.iov_len += excess;
  if (moved <= 0) return moved < 0 && would_block() ? Outcome::kBlocked : Outcome::kBroken;
  consume(moved);
  return static_cast<std::size_t>(moved) == offered - excess ? Outcome::kMovedAll : Outcome::kBlocked;
}

IoQueue::Outcome IoQueue::send(int socket, std::size_t max_bytes) {
  return move(max_bytes,
              [&](msghdr& message) { return ::sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT); });
}

IoQueue::Outcome IoQueue::receive(int socket, std::size_t max_bytes) {
  return move(max_bytes, [&](msghdr& message) { return ::recvmsg(socket, &message, MSG_DONTWAIT); });
}

}  // namespace farheap

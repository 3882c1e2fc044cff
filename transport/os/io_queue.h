// Pieces of memory that wait, in order, to be sent or filled by vectored calls. It never allocates once
// made, and joins pieces that are adjacent. One thread at a time.
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include <cstdint>
#include <memory>
#include <span>

namespace farheap {

// What is left of `pieces` once so many bytes have moved. It shortens the piece in which they end.
std::span<iovec> rest_after(std::span<iovec> pieces, std::size_t bytes);

class IoQueue {
 public:
  explicit IoQueue(std::size_t max_pieces);

  bool has_room(std::size_t pieces) const { return end_ - begin_ + pieces <= capacity_; }
  void push(const void* data, std::size_t bytes);
  void clear();

  // Running totals, which name positions in the stream.
  std::uint64_t pushed_bytes() const { return pushed_bytes_; }
  std::uint64_t moved_bytes() const { return moved_bytes_; }
  bool empty() const { return begin_ == end_; }

  enum class Outcome : std::uint8_t {
    kMovedAll,  // All that was offered; more may be queued.
    kBlocked,   // The socket took or gave less, perhaps nothing.
    kBroken,
  };
  // One system call for up to `max_bytes`, on a queue that is not empty.
  Outcome send(int socket, std::size_t max_bytes);
  Outcome receive(int socket, std::size_t max_bytes);

 private:
  void consume(std::size_t bytes);
  template <typename Call>
  Outcome move(std::size_t max_bytes, Call call);

  std::unique_ptr<iovec[]> pieces_;
  std::size_t capacity_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  std::uint64_t pushed_bytes_ = 0;
  std::uint64_t moved_bytes_ = 0;
};

}  // namespace farheap

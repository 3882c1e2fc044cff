// The owner of one memory mapping. One thread at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "core/base/status.h"

namespace farheap {

class Mapping {
 public:
  // Private, zeroed and writable.
  static Result<Mapping> anonymous(std::size_t bytes);
  // Shared. Empty on failure, with errno set; it allocates nothing, so the data path may call it.
  static Mapping of_file(int file, std::uint64_t offset, std::size_t bytes, bool writable);

  // The same, writable, at an address that is a multiple of `alignment`.
  static Mapping of_file_aligned(int file, std::uint64_t offset, std::size_t bytes, std::size_t alignment);

  Mapping() = default;
  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  bool valid() const { return !bytes_.empty(); }
  std::byte* data() const { return bytes_.data(); }
  std::span<std::byte> bytes() const { return bytes_; }

 private:
  Mapping(void* start, std::size_t bytes) : bytes_(static_cast<std::byte*>(start), bytes) {}

  std::span<std::byte> bytes_;
};

}  // namespace farheap

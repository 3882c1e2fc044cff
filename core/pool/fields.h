// The pool's encoding: little-endian integers, and text behind a 16-bit length. Any thread.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/log.h"

namespace farheap {

static_assert(std::endian::native == std::endian::little);

class FieldWriter {
 public:
  template <typename Integer>
  void put(Integer value) {
    append(&value, sizeof value);
  }
  void put_text(std::string_view text) {
    CHECK(text.size() <= UINT16_MAX);
    put(static_cast<std::uint16_t>(text.size()));
    append(text.data(), text.size());
  }
  void append(const void* data, std::size_t size) {
    if (size == 0) return;
    bytes_.resize(bytes_.size() + size);
    std::memcpy(bytes_.data() + bytes_.size() - size, data, size);
  }
  std::vector<std::byte> take() { return std::move(bytes_); }

 private:
  std::vector<std::byte> bytes_;
};

// Reading past the end gives zeros and empty text, and is remembered.
class FieldReader {
 public:
  explicit FieldReader(std::span<const std::byte> bytes) : rest_(bytes) {}

  template <typename Integer>
  Integer get() {
    Integer value{};
    if (const auto bytes = take(sizeof value); !bytes.empty())
      std::memcpy(&value, bytes.data(), sizeof value);
    return value;
  }
  std::string get_text() {
    const auto bytes = take(get<std::uint16_t>());
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }

  std::span<const std::byte> rest() const { return rest_; }
  bool overran() const { return overran_; }
  bool read_exactly() const { return !overran_ && rest_.empty(); }

 private:
  std::span<const std::byte> take(std::size_t size) {
    if (size > rest_.size()) {
      overran_ = true;
      return {};
    }
    const auto taken = rest_.first(size);
    rest_ = rest_.subspan(size);
    return taken;
  }

  std::span<const std::byte> rest_;
  bool overran_ = false;
};

}  // namespace farheap

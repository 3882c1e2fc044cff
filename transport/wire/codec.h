// Messages to bytes and back. Any thread.
//
// A message lists its members in a static `fields`. Numbers are little-endian and as wide as their type;
// strings and vectors start with a 32-bit count.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

namespace farheap::wire {

static_assert(std::endian::native == std::endian::little);

template <typename T>
concept Message = requires(T& message) { T::fields(message); };

// Numbers, enumerations and arrays of them, whose bytes are their encoding.
template <typename T>
concept Plain = !Message<T> && std::has_unique_object_representations_v<T>;

class Writer {
 public:
  void put(const Plain auto& value) { bytes_.append(reinterpret_cast<const char*>(&value), sizeof value); }
  void put(const std::string& text) {
    put(static_cast<std::uint32_t>(text.size()));
    bytes_ += text;
  }
  template <typename T>
  void put(const std::vector<T>& items) {
    put(static_cast<std::uint32_t>(items.size()));
    for (const T& item : items) put(item);
  }
  template <Message T>
  void put(const T& message) {
    std::apply([&](const auto&... field) { (put(field), ...); }, T::fields(message));
  }

  std::string take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

// Each `get` is false if the bytes run out. An enumeration may come back with a value that has no name.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  bool get(Plain auto& value) {
    if (rest_.size() < sizeof value) return false;
    std::memcpy(&value, rest_.data(), sizeof value);
    rest_.remove_prefix(sizeof value);
    return true;
  }
  bool get(bool& flag) {
    std::uint8_t byte = 0;
    if (!get(byte)) return false;
    flag = byte == 1;
    return byte <= 1;
  }
  bool get(std::string& text) {
    std::uint32_t length = 0;
    if (!get(length) || length > rest_.size()) return false;
    text = rest_.substr(0, length);
    rest_.remove_prefix(length);
    return true;
  }
  template <typename T>
  bool get(std::vector<T>& items) {
    std::uint32_t count = 0;
    if (!get(count)) return false;
    while (items.size() < count) {
      if (!get(items.emplace_back())) return false;
    }
    return true;
  }
  template <Message T>
  bool get(T& message) {
    return std::apply([&](auto&... field) { return (get(field) && ...); }, T::fields(message));
  }

  bool at_end() const { return rest_.empty(); }

 private:
  std::string_view rest_;
};

template <Message T>
std::string encode(const T& message) {
  Writer writer;
  writer.put(message);
  return writer.take();
}

// Nothing, unless `bytes` are exactly one T.
template <Message T>
std::optional<T> decode(std::string_view bytes) {
  T message;
  Reader reader{bytes};
  if (!reader.get(message) || !reader.at_end()) return std::nullopt;
  return message;
}

}  // namespace farheap::wire

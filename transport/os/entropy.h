// The kernel's randomness, fit for secrets. Any thread.
#pragma once

#include <cstddef>
#include <span>

namespace farheap {

void fill_random(std::span<std::byte> bytes);

template <typename T>
T random_value() {
  T value{};
  fill_random(std::as_writable_bytes(std::span{&value, 1}));
  return value;
}

}  // namespace farheap

#include "transport/channels/shm/shared_words.h"

#include <algorithm>

namespace farheap {
namespace {

// The part of a copy to make word by word, as offsets into it.
struct WholeWords {
  std::size_t begin = 0;
  std::size_t end = 0;
};

WholeWords whole_words(const std::byte* shared, std::size_t bytes) {
  if (bytes > kMaxUntornBytes) return {};
  const auto address = reinterpret_cast<std::uintptr_t>(shared);
  const std::size_t begin = std::min(bytes, round_up(address, kWordBytes) - address);
  return {begin, begin + round_down(bytes - begin, kWordBytes)};
}

}  // namespace

void read_shared(std::byte* shared, std::span<std::byte> into) {
  const WholeWords words = whole_words(shared, into.size());
  std::copy_n(shared, words.begin, into.data());
  for (std::size_t at = words.begin; at < words.end; at += kWordBytes) {
    const std::uint64_t word = shared_word(shared + at).load(std::memory_order_acquire);
    std::memcpy(&into[at], &word, kWordBytes);
  }
  std::copy(shared + words.end, shared + into.size(), into.data() + words.end);
}

void write_shared(std::byte* shared, std::span<const std::byte> from) {
  const WholeWords words = whole_words(shared, from.size());
  std::copy_n(from.data(), words.begin, shared);
  for (std::size_t at = words.begin; at < words.end; at += kWordBytes) {
    std::uint64_t word = 0;
    std::memcpy(&word, &from[at], kWordBytes);
    shared_word(shared + at).store(word, std::memory_order_release);
  }
  // Here and in the node's lanes, not ranges::copy: GCC 12 makes that a loop over single bytes.
  std::copy(from.data() + words.end, from.data() + from.size(), shared + words.end);
}

}  // namespace farheap

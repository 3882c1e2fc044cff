#include "core/base/fingerprint.h"

#include <cstring>

namespace farheap {
namespace {

constexpr std::size_t kWordsPerLine = 8;
// The processor's own prefetcher stops at each page boundary, and pages are hashed in runs.
constexpr std::size_t kPrefetchBytes = kPageBytes;
constexpr std::size_t kLeadLines = 4;

std::uint64_t word_at(const std::byte* page, std::size_t index) {
  std::uint64_t word = 0;
  std::memcpy(&word, page + index * sizeof word, sizeof word);
  return word;
}

}  // namespace

Fingerprint fingerprint_of(const FingerprintKey& key, const std::byte* page) {
  const auto product = [&](std::size_t index) {
    return __uint128_t{word_at(page, index) + key.words[index]} *
           (word_at(page, index + 1) + key.words[index + 1]);
  };
  __uint128_t even = 0;
  __uint128_t odd = 0;
  for (std::size_t index = 0; index < key.words.size(); index += kWordsPerLine) {
    __builtin_prefetch(page + index * sizeof(std::uint64_t) + kPrefetchBytes);
    even += product(index);
    odd += product(index + 2);
    even += product(index + 4);
    odd += product(index + 6);
  }
  const __uint128_t sum = even + odd;
  const __uint128_t folded = key.fold[0] * static_cast<std::uint64_t>(sum) +
                             key.fold[1] * static_cast<std::uint64_t>(sum >> 64) + key.fold[2];
  return Fingerprint{static_cast<std::uint64_t>(folded >> 64)};
}

void prefetch_start_of(const std::byte* page) {
  for (std::size_t line = 0; line < kLeadLines; ++line) {
    __builtin_prefetch(page + line * kWordsPerLine * sizeof(std::uint64_t));
  }
}

// Without memcmp, which the helper may not call.
bool is_zero_page(const std::byte* page) {
  for (std::size_t line = 0; line < kPageBytes / sizeof(std::uint64_t); line += kWordsPerLine) {
    std::uint64_t bits = 0;
    for (std::size_t index = line; index < line + kWordsPerLine; ++index) bits |= word_at(page, index);
    if (bits != 0) return false;
  }
  return true;
}

}  // namespace farheap

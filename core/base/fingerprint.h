// A keyed hash of a page. It is both the checksum of a far page and the test that a page is unchanged.
//
// NH over 64-bit words, then multiply-add-shift down to 64 bits. Both are universal: for any two
// different pages chosen without sight of the key, the chance of equal fingerprints is at most 2^-63.
// Neither key nor fingerprints leave a process, its fork relatives and their agent. Any thread may hash.
#pragma once

#include <array>
#include <cstdint>

#include "core/base/units.h"

namespace farheap {

enum class Fingerprint : std::uint64_t {};

// Fill every byte from a source of randomness.
struct FingerprintKey {
  std::array<std::uint64_t, kPageBytes / sizeof(std::uint64_t)> words;
  std::array<__uint128_t, 3> fold;
};

Fingerprint fingerprint_of(const FingerprintKey& key, const std::byte* page);

// Has the processor find a page that is about to be hashed, without waiting for it.
void prefetch_start_of(const std::byte* page);

bool is_zero_page(const std::byte* page);

}  // namespace farheap

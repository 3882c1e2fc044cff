// Seals pages with XChaCha20-Poly1305, under a random key that never leaves the process and its fork
// children. A record is the sealed page, its tag and its nonce. One thread at a time.
//
// A nonce is 128 random bits that each process draws for itself, then a count. So none is repeated,
// however the family forks.
#pragma once

#include <array>
#include <memory>

#include "core/store/transfer/staged_channel.h"
#include "transport/security/sodium.h"

namespace farheap {

class SodiumCipher final : public PageCipher {
 public:
  // Loads libsodium.
  static Result<std::unique_ptr<SodiumCipher>> create();

  std::uint32_t record_bytes() const override { return kSealedBytes + sizeof(Nonce); }
  void seal(const std::byte* page, std::byte* record) override;
  bool open(const std::byte* record, std::byte* page) const override;

  // Every fork child must, before it seals.
  void draw_nonce();

 private:
  static constexpr std::uint32_t kSealedBytes = kPageBytes + 16;

  struct Nonce {
    std::array<std::byte, 16> process;
    std::uint64_t count;
  };
  static_assert(sizeof(Nonce) == 24);

  const Sodium* sodium_ = nullptr;
  std::array<std::byte, 32> key_{};
  Nonce nonce_{};
};

}  // namespace farheap

// Seals pages with XChaCha20-Poly1305, under a random key that never leaves the process. A record is the
// sealed page, its tag and its nonce. One thread at a time.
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

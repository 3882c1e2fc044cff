// Seals pages with AES-256-GCM from intel-ipsec-mb, under a random key that never leaves the process. Where
// the processor is no x86-64 with AES instructions, libsodium's XChaCha20-Poly1305 stands in.
// A record is the sealed page, its tag and its nonce.
//
// Any thread. The nonce is a count, so a fork child must not seal with its parent's cipher.
#pragma once

#include <array>
#include <atomic>
#include <memory>

#include "core/base/status.h"
#include "core/store/transfer/staged_channel.h"

namespace farheap {

class GcmCipher final : public PageCipher {
 public:
  static constexpr std::uint32_t kTagBytes = 16;
  static constexpr std::uint32_t kRecordBytes = kPageBytes + kTagBytes + sizeof(std::uint64_t);

  // The second takes the stand-in on any host.
  static Result<std::unique_ptr<GcmCipher>> create();
  static Result<std::unique_ptr<GcmCipher>> create_portable();
  ~GcmCipher() override;

  // The algorithm in use.
  const char* name() const { return aes_ != nullptr ? "AES-256-GCM" : "XChaCha20-Poly1305"; }

  std::uint32_t record_bytes() const override { return kRecordBytes; }
  void seal(const std::byte* page, std::byte* record) override;
  // After a failure, `page` holds nothing of use.
  bool open(const std::byte* record, std::byte* page) const override;

 private:
  struct Aes;
  using Secret = std::array<std::byte, 32>;

  GcmCipher();
  // Null if this host cannot do it.
  static std::unique_ptr<Aes> make_aes(const Secret& key);

  Secret key_;
  std::atomic<std::uint64_t> seals_{0};
  std::unique_ptr<Aes> aes_;
};

}  // namespace farheap

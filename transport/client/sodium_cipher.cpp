#include "transport/client/sodium_cipher.h"

#include <cstring>

#include "transport/os/entropy.h"

namespace farheap {

Result<std::unique_ptr<SodiumCipher>> SodiumCipher::create() {
  const Result<const Sodium*> sodium = load_sodium();
  if (!sodium.ok()) return sodium.status();
  auto cipher = std::make_unique<SodiumCipher>();
  cipher->sodium_ = *sodium;
  fill_random(cipher->key_);
  return cipher;
}

void SodiumCipher::seal(const std::byte* page, std::byte* record) {
  ++nonce_.count;
  CHECK(sodium_->seal(record, nullptr, page, kPageBytes, nullptr, 0, nullptr, &nonce_, key_.data()) == 0);
  std::memcpy(record + kSealedBytes, &nonce_, sizeof nonce_);
}

bool SodiumCipher::open(const std::byte* record, std::byte* page) const {
  return sodium_->open(page, nullptr, nullptr, record, kSealedBytes, nullptr, 0, record + kSealedBytes,
                       key_.data()) == 0;
}

}  // namespace farheap

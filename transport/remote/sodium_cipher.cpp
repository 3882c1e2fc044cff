#include "transport/remote/sodium_cipher.h"

#include <cstring>

#include "transport/os/entropy.h"
#include "transport/os/library.h"

namespace farheap {

Result<std::unique_ptr<SodiumCipher>> SodiumCipher::create() {
  const Result<Library> sodium = Library::load("libsodium.so.23", "libsodium23");
  if (!sodium.ok()) return sodium.status();
  auto cipher = std::make_unique<SodiumCipher>();
  int (*start)() = nullptr;
  if (!sodium->bind("sodium_init", start) ||
      !sodium->bind("crypto_aead_xchacha20poly1305_ietf_encrypt", cipher->seal_) ||
      !sodium->bind("crypto_aead_xchacha20poly1305_ietf_decrypt", cipher->open_) || start() < 0) {
    return Status{
        Error::kUnsupported,
        "FARHEAP_ENCRYPT needs XChaCha20-Poly1305 from libsodium; reinstall the package libsodium23"};
  }
  fill_random(cipher->key_);
  cipher->draw_nonce();
  return cipher;
}

void SodiumCipher::draw_nonce() { nonce_ = random_value<Nonce>(); }

void SodiumCipher::seal(const std::byte* page, std::byte* record) {
  ++nonce_.count;
  CHECK(seal_(record, nullptr, page, kPageBytes, nullptr, 0, nullptr, &nonce_, key_.data()) == 0);
  std::memcpy(record + kSealedBytes, &nonce_, sizeof nonce_);
}

bool SodiumCipher::open(const std::byte* record, std::byte* page) const {
  return open_(page, nullptr, nullptr, record, kSealedBytes, nullptr, 0, record + kSealedBytes,
               key_.data()) == 0;
}

}  // namespace farheap

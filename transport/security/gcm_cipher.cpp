#include "transport/security/gcm_cipher.h"

#if __has_include(<intel-ipsec-mb.h>)
#include <intel-ipsec-mb.h>
#endif
#include <sodium/core.h>
#include <sodium/crypto_aead_xchacha20poly1305.h>

#include <cstdlib>
#include <cstring>

#include "transport/os/entropy.h"

namespace farheap {
namespace {

constexpr std::size_t kSealedBytes = kPageBytes + GcmCipher::kTagBytes;

// A count, then zeros. GCM reads 12 bytes of it, and XChaCha20 all 24.
using Nonce = std::array<std::uint64_t, 3>;
using Tag = std::array<std::uint64_t, 2>;

std::uint8_t* octets(void* bytes) { return static_cast<std::uint8_t*>(bytes); }
const std::uint8_t* octets(const void* bytes) { return static_cast<const std::uint8_t*>(bytes); }

}  // namespace

#if __has_include(<intel-ipsec-mb.h>)
struct GcmCipher::Aes {
  alignas(64) gcm_key_data schedule{};  // The header says so only to its own build.
  aes_gcm_enc_dec_t encrypt = nullptr;
  aes_gcm_enc_dec_t decrypt = nullptr;

  // Takes one page through either function, and returns the tag of its sealed form.
  Tag apply(bool seals, const std::byte* from, std::byte* to, const Nonce& nonce) const {
    gcm_context_data context;
    Tag tag{};
    (seals ? encrypt : decrypt)(&schedule, &context, octets(to), octets(from), kPageBytes,
                                octets(nonce.data()), nullptr, 0, octets(tag.data()), sizeof tag);
    return tag;
  }
};

std::unique_ptr<GcmCipher::Aes> GcmCipher::make_aes(const Secret& key) {
  if (!__builtin_cpu_supports("aes") || !__builtin_cpu_supports("pclmul")) return nullptr;
  // The manager only picks the code for this processor, and is too large to keep.
  const std::unique_ptr<IMB_MGR, void (*)(IMB_MGR*)> manager{alloc_mb_mgr(0), free_mb_mgr};
  if (manager == nullptr) return nullptr;
  IMB_ARCH chosen = IMB_ARCH_NONE;
  init_mb_mgr_auto(manager.get(), &chosen);
  if (chosen < IMB_ARCH_SSE || manager->imb_errno != 0) return nullptr;
  auto aes = std::make_unique<Aes>();
  manager->gcm256_pre(key.data(), &aes->schedule);
  aes->encrypt = manager->gcm256_enc;
  aes->decrypt = manager->gcm256_dec;
  return aes;
}
#else
struct GcmCipher::Aes {
  Tag apply(bool /*seals*/, const std::byte* /*from*/, std::byte* /*to*/, const Nonce& /*nonce*/) const {
    std::abort();
  }
};

std::unique_ptr<GcmCipher::Aes> GcmCipher::make_aes(const Secret& /*key*/) { return nullptr; }
#endif

GcmCipher::GcmCipher() : key_(random_value<Secret>()) {}
GcmCipher::~GcmCipher() = default;

Result<std::unique_ptr<GcmCipher>> GcmCipher::create() {
  std::unique_ptr<GcmCipher> cipher{new GcmCipher};
  cipher->aes_ = make_aes(cipher->key_);
  if (cipher->aes_ == nullptr) return create_portable();
  return cipher;
}

Result<std::unique_ptr<GcmCipher>> GcmCipher::create_portable() {
  if (sodium_init() < 0) return Status{Error::kSystem, "cannot start libsodium"};
  return std::unique_ptr<GcmCipher>{new GcmCipher};
}

void GcmCipher::seal(const std::byte* page, std::byte* record) {
  const Nonce nonce{seals_.fetch_add(1, std::memory_order_relaxed)};  // Only has to be unique.
  if (aes_ != nullptr) {
    const Tag tag = aes_->apply(true, page, record, nonce);
    std::memcpy(record + kPageBytes, tag.data(), sizeof tag);
  } else {
    CHECK(crypto_aead_xchacha20poly1305_ietf_encrypt(octets(record), nullptr, octets(page), kPageBytes,
                                                     nullptr, 0, nullptr, octets(nonce.data()),
                                                     octets(key_.data())) == 0);
  }
  std::memcpy(record + kSealedBytes, nonce.data(), sizeof nonce[0]);
}

bool GcmCipher::open(const std::byte* record, std::byte* page) const {
  Nonce nonce{};
  std::memcpy(nonce.data(), record + kSealedBytes, sizeof nonce[0]);
  if (aes_ == nullptr) {
    return crypto_aead_xchacha20poly1305_ietf_decrypt(octets(page), nullptr, nullptr, octets(record),
                                                      kSealedBytes, nullptr, 0, octets(nonce.data()),
                                                      octets(key_.data())) == 0;
  }
  Tag stored;
  std::memcpy(stored.data(), record + kPageBytes, sizeof stored);
  const Tag computed = aes_->apply(false, record, page, nonce);
  // One comparison, so that its time says nothing of how much was right.
  return ((stored[0] ^ computed[0]) | (stored[1] ^ computed[1])) == 0;
}

}  // namespace farheap

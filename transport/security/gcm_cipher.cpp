#include "transport/security/gcm_cipher.h"

#include <intel-ipsec-mb.h>

#include <cstring>

#include "transport/os/entropy.h"
#include "transport/os/library.h"

namespace farheap {
namespace {

constexpr std::size_t kSealedBytes = kPageBytes + GcmCipher::kTagBytes;
constexpr unsigned kPatchBits = 8;  // Of the library's version number.

// A count, then zeros. GCM reads 12 bytes of it, and XChaCha20 all 24.
using Nonce = std::array<std::uint64_t, 3>;
using Tag = std::array<std::uint64_t, 2>;

std::uint8_t* octets(void* bytes) { return static_cast<std::uint8_t*>(bytes); }
const std::uint8_t* octets(const void* bytes) { return static_cast<const std::uint8_t*>(bytes); }

}  // namespace

struct GcmCipher::Aes {
  alignas(64) gcm_key_data schedule{};  // The header says so only to its own build.
  aes_gcm_enc_dec_t encrypt = nullptr;
  aes_gcm_enc_dec_t decrypt = nullptr;

  // Takes one page through either function, and returns the tag of its sealed form.
  Tag apply(aes_gcm_enc_dec_t function, const std::byte* from, std::byte* to, const Nonce& nonce) const {
    gcm_context_data context;
    Tag tag{};
    function(&schedule, &context, octets(to), octets(from), kPageBytes, octets(nonce.data()), nullptr, 0,
             octets(tag.data()), sizeof tag);
    return tag;
  }
};

GcmCipher::GcmCipher() : key_(random_value<Secret>()) {}
GcmCipher::~GcmCipher() = default;

std::unique_ptr<GcmCipher::Aes> GcmCipher::load_aes(const Secret& key) {
  if (!__builtin_cpu_supports("aes") || !__builtin_cpu_supports("pclmul")) return nullptr;
  const std::string file = format_text("libIPSec_MB.so.%d", IMB_VERSION_NUM >> (2 * kPatchBits));
  const Result<Library> library = Library::load(file.c_str(), "libipsec-mb1");
  decltype(&imb_get_version) version = nullptr;
  decltype(&alloc_mb_mgr) allocate = nullptr;
  decltype(&init_mb_mgr_auto) choose_code = nullptr;
  decltype(&free_mb_mgr) release = nullptr;
  if (!library.ok() || !library->bind("imb_get_version", version) ||
      !library->bind("alloc_mb_mgr", allocate) || !library->bind("init_mb_mgr_auto", choose_code) ||
      !library->bind("free_mb_mgr", release)) {
    return nullptr;
  }
  // The layout of its structures may differ between releases that share a file name.
  if (version() >> kPatchBits != IMB_VERSION_NUM >> kPatchBits) return nullptr;

  // The manager only picks the code for this processor, and is too large to keep.
  const std::unique_ptr<IMB_MGR, decltype(release)> manager{allocate(0), release};
  if (manager == nullptr) return nullptr;
  IMB_ARCH chosen = IMB_ARCH_NONE;
  choose_code(manager.get(), &chosen);
  if (chosen < IMB_ARCH_SSE || manager->imb_errno != 0) return nullptr;
  auto aes = std::make_unique<Aes>();
  manager->gcm256_pre(key.data(), &aes->schedule);
  aes->encrypt = manager->gcm256_enc;
  aes->decrypt = manager->gcm256_dec;
  return aes;
}

Result<std::unique_ptr<GcmCipher>> GcmCipher::create() {
  std::unique_ptr<GcmCipher> cipher{new GcmCipher};
  cipher->aes_ = load_aes(cipher->key_);
  if (cipher->aes_ == nullptr) return create_portable();
  return cipher;
}

Result<std::unique_ptr<GcmCipher>> GcmCipher::create_portable() {
  const Result<const Sodium*> sodium = load_sodium();
  if (!sodium.ok()) return sodium.status();
  std::unique_ptr<GcmCipher> cipher{new GcmCipher};
  cipher->sodium_ = *sodium;
  return cipher;
}

void GcmCipher::seal(const std::byte* page, std::byte* record) {
  const Nonce nonce{seals_.fetch_add(1, std::memory_order_relaxed)};  // Only has to be unique.
  if (aes_ != nullptr) {
    const Tag tag = aes_->apply(aes_->encrypt, page, record, nonce);
    std::memcpy(record + kPageBytes, tag.data(), sizeof tag);
  } else {
    CHECK(sodium_->seal(record, nullptr, page, kPageBytes, nullptr, 0, nullptr, &nonce, key_.data()) == 0);
  }
  std::memcpy(record + kSealedBytes, nonce.data(), sizeof nonce[0]);
}

bool GcmCipher::open(const std::byte* record, std::byte* page) const {
  Nonce nonce{};
  std::memcpy(nonce.data(), record + kSealedBytes, sizeof nonce[0]);
  if (aes_ == nullptr)
    return sodium_->open(page, nullptr, nullptr, record, kSealedBytes, nullptr, 0, &nonce, key_.data()) == 0;
  Tag stored;
  std::memcpy(stored.data(), record + kPageBytes, sizeof stored);
  const Tag computed = aes_->apply(aes_->decrypt, record, page, nonce);
  // One comparison, so that its time says nothing of how much was right.
  return ((stored[0] ^ computed[0]) | (stored[1] ^ computed[1])) == 0;
}

}  // namespace farheap

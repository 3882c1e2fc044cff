#include "transport/security/sodium.h"

#include <atomic>
#include <memory>

#include "transport/os/library.h"

namespace farheap {

Result<const Sodium*> load_sodium() {
  static constinit std::atomic<const Sodium*> loaded{nullptr};
  if (const Sodium* known = loaded.load(std::memory_order_acquire)) return known;

  const Result<Library> library = Library::load("libsodium.so.23", "libsodium23");
  if (!library.ok()) return library.status();
  auto sodium = std::make_unique<Sodium>();
  int (*start)() = nullptr;
  if (!library->bind("sodium_init", start) || !library->bind("crypto_auth", sodium->sign) ||
      !library->bind("crypto_auth_verify", sodium->verify) ||
      !library->bind("crypto_aead_xchacha20poly1305_ietf_encrypt", sodium->seal) ||
      !library->bind("crypto_aead_xchacha20poly1305_ietf_decrypt", sodium->open) || start() < 0) {
    return Status{Error::kUnsupported, "libsodium is incomplete; reinstall the package libsodium23"};
  }
  const Sodium* first = nullptr;
  // Publishes the table to the acquire above.
  return loaded.compare_exchange_strong(first, sodium.get(), std::memory_order_acq_rel) ? sodium.release()
                                                                                        : first;
}

}  // namespace farheap

// The functions of libsodium that farheap uses, loaded on demand. Any thread.
#pragma once

#include "core/base/status.h"

namespace farheap {

struct Sodium {
  using Size = unsigned long long;

  // HMAC-SHA-512-256.
  int (*sign)(void* proof, const void* message, Size bytes, const void* key) = nullptr;
  int (*verify)(const void* proof, const void* message, Size bytes, const void* key) = nullptr;
  // XChaCha20-Poly1305.
  int (*seal)(void* sealed, Size* sealed_bytes, const void* plain, Size plain_bytes, const void* extra,
              Size extra_bytes, const void* unused, const void* nonce, const void* key) = nullptr;
  int (*open)(void* plain, Size* plain_bytes, void* unused, const void* sealed, Size sealed_bytes,
              const void* extra, Size extra_bytes, const void* nonce, const void* key) = nullptr;
};

// Once it has succeeded, it no longer needs the dynamic linker or its lock.
Result<const Sodium*> load_sodium();

}  // namespace farheap

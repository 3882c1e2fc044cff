// The shared key that nodes and clients prove to each other, and its file. Any thread.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "core/base/status.h"
#include "transport/security/sodium.h"

namespace farheap {

using Proof = std::array<std::byte, 32>;

// Making one loads libsodium, so a key still works after chroot.
class Key {
 public:
  static Result<Key> generate();
  // Reads what `to_text` wrote.
  static Result<Key> parse(std::string_view text);
  // Reads the first line and no further, so the file may be a pipe that stays open.
  static Result<Key> read_file(const std::string& path);

  // One line: the format's version, then the key in hexadecimal.
  std::string to_text() const;
  // Creates the file with mode 0600, and never replaces one.
  Status write_file(const std::string& path) const;

  // HMAC-SHA-512-256 of `message`, and its check in constant time.
  Proof prove(std::span<const std::byte> message) const;
  bool verify(const Proof& proof, std::span<const std::byte> message) const;

 private:
  Key() = default;
  static Result<Key> blank();

  std::array<std::byte, 32> bytes_{};
  const Sodium* sodium_ = nullptr;
};

}  // namespace farheap

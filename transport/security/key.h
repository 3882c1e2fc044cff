// The shared key that nodes and clients prove to each other, and its file. Any thread.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/base/status.h"
#include "core/base/units.h"
#include "core/settings/settings.h"

namespace farheap {

using Proof = std::array<std::byte, 32>;

class Key {
 public:
  static Key generate();
  // Takes the first line that is not blank, without its spaces, byte order mark and other invisible bytes.
  // A failure's message starts with `source`.
  static Result<Key> parse(std::string_view text, const std::string& source);
  // Reads no further than that line, so the file may be a pipe that stays open; it is waited for a minute.
  // Refuses a file that other users can write, and logs a warning if they can read it.
  static Result<Key> read_file(const std::string& path);
  static Result<Key> read_file_until(const std::string& path, Instant deadline);
  // The one that the settings give, if they give any.
  static Result<std::optional<Key>> of(const Settings& settings);

  // One line, as in a key file: the format's version, then the key in hexadecimal.
  std::string text() const;
  // Creates the file with mode 0600, and never replaces one.
  Status write_file(const std::string& path) const;

  // HMAC-SHA-512-256 of `message`, and its check in constant time.
  Proof prove(std::span<const std::byte> message) const;
  bool verify(const Proof& proof, std::span<const std::byte> message) const;

 private:
  Key() = default;
  static Result<Key> decode(std::string_view text);

  std::array<std::byte, 32> bytes_{};
};

}  // namespace farheap

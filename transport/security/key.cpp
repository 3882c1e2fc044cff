#include "transport/security/key.h"

#include <fcntl.h>

#include <charconv>

#include "transport/os/descriptor.h"
#include "transport/os/entropy.h"
#include "transport/os/system_error.h"

namespace farheap {
namespace {

constexpr std::string_view kFormat = "farheap-key-";
constexpr std::string_view kVersion = "v1:";
constexpr std::size_t kMaxLineBytes = 256;
constexpr int kHexadecimal = 16;

Status not_a_key() { return {Error::kInvalid, "not a farheap key; make one with `farheap keygen FILE`"}; }

}  // namespace

Result<Key> Key::blank() {
  const Result<const Sodium*> sodium = load_sodium();
  if (!sodium.ok()) return sodium.status();
  Key key;
  key.sodium_ = *sodium;
  return key;
}

Result<Key> Key::generate() {
  Result<Key> key = blank();
  if (key.ok()) fill_random(key->bytes_);
  return key;
}

Result<Key> Key::parse(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  if (!text.starts_with(kFormat)) return not_a_key();
  text.remove_prefix(kFormat.size());
  if (!text.starts_with(kVersion)) {
    return Status{Error::kVersion,
                  "a key of another version of farheap; make one with `farheap keygen FILE`"};
  }
  text.remove_prefix(kVersion.size());
  Result<Key> key = blank();
  if (!key.ok()) return key;
  if (text.size() != 2 * key->bytes_.size()) return not_a_key();
  for (std::byte& byte : key->bytes_) {
    std::uint8_t value = 0;
    const char* const digits = std::to_address(text.begin());
    if (std::from_chars(digits, digits + 2, value, kHexadecimal).ptr != digits + 2) return not_a_key();
    byte = std::byte{value};
    text.remove_prefix(2);
  }
  return key;
}

Result<Key> Key::read_file(const std::string& path) {
  const Descriptor file{::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY)};
  if (!file.valid()) return system_failure("read the key file " + path, Error::kInvalid);
  std::string line;
  while (line.size() < kMaxLineBytes && !line.ends_with('\n')) {
    char next = 0;
    const ssize_t count = ::read(file.get(), &next, 1);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return system_failure("read the key file " + path, Error::kInvalid);
    if (count > 0) line += next;
  }
  Result<Key> key = parse(line);
  if (key.ok()) return key;
  return within(key.status(), "key file " + path);
}

std::string Key::to_text() const {
  std::string text{kFormat};
  text += kVersion;
  for (const std::byte byte : bytes_) text += format_text("%02x", std::to_integer<unsigned>(byte));
  return text + '\n';
}

Status Key::write_file(const std::string& path) const {
  const Descriptor file{::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR)};
  if (!file.valid() && errno == EEXIST) {
    return {Error::kExists, path + " exists, and may be a key in use; remove it or choose another name"};
  }
  if (!file.valid()) return system_failure("create " + path);
  const std::string text = to_text();
  errno = ENOSPC;  // What a short write means.
  if (::write(file.get(), text.data(), text.size()) == std::ssize(text) && ::fsync(file.get()) == 0)
    return {};
  Status failure = system_failure("write " + path);
  ::unlink(path.c_str());
  return failure;
}

Proof Key::prove(std::span<const std::byte> message) const {
  Proof proof{};
  sodium_->sign(proof.data(), message.data(), message.size(), bytes_.data());
  return proof;
}

bool Key::verify(const Proof& proof, std::span<const std::byte> message) const {
  return sodium_->verify(proof.data(), message.data(), message.size(), bytes_.data()) == 0;
}

}  // namespace farheap

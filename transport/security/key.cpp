#include "transport/security/key.h"

#include <fcntl.h>
#include <poll.h>
#include <sodium/crypto_auth_hmacsha512256.h>
#include <sys/stat.h>

#include <charconv>
#include <cstdlib>

#include "core/settings/parse.h"
#include "transport/os/clock.h"
#include "transport/os/descriptor.h"
#include "transport/os/entropy.h"
#include "transport/os/system_error.h"

namespace farheap {
namespace {

constexpr std::string_view kFormat = "farheap-key-";
constexpr std::string_view kVersion = "v1:";
constexpr std::size_t kMaxTextBytes = 4 * kKiB;
// Long enough to type a passphrase into the program that feeds a pipe.
constexpr Duration kPipePatience = std::chrono::minutes{1};
constexpr int kHexadecimal = 16;

const unsigned char* octets(std::span<const std::byte> bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

Status not_a_key() { return {Error::kInvalid, "not a farheap key; make one with `farheap keygen FILE`"}; }

// Adds `next` to `line` if it is visible ASCII, as all of a key is. False if it ends the line instead.
bool extend_line(std::string& line, char next) {
  if (next > ' ' && next <= '~') line += next;
  return line.empty() || (next != '\n' && next != '\r');
}

Result<std::string> read_line(const Descriptor& file, const std::string& path, Instant deadline) {
  std::string line;
  for (std::size_t bytes = 0; bytes < kMaxTextBytes; ++bytes) {
    if (!wait_for(file.get(), POLLIN, deadline)) {
      return Status{Error::kTimedOut, "no key came through " + path + " in time; start what writes to it"};
    }
    char next = 0;
    const ssize_t count = ::read(file.get(), &next, 1);
    if (count < 0 && errno != EINTR && errno != EAGAIN)
      return system_failure("read the key file " + path, Error::kInvalid);
    if (count == 0 || (count > 0 && !extend_line(line, next))) break;
  }
  return line;
}

// systemd lets a service read its credentials through an access list, which shows as the group's right.
bool is_credential(const std::string& path) {
  const char* const directory = std::getenv("CREDENTIALS_DIRECTORY");
  return directory != nullptr && *directory != '\0' && path.starts_with(std::string{directory} + '/');
}

Status check_access(const Descriptor& file, const std::string& path) {
  struct stat facts{};
  if (::fstat(file.get(), &facts) != 0) return system_failure("read the key file " + path, Error::kInvalid);
  if (!S_ISREG(facts.st_mode) && !S_ISFIFO(facts.st_mode)) return {};
  if ((facts.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    return {Error::kDenied, "other users can write the key file " + path + "; run `chmod 600 " + path + "`"};
  }
  if ((facts.st_mode & (is_credential(path) ? S_IROTH : S_IRGRP | S_IROTH)) != 0)
    log_line("other users can read the key file %s; run `chmod 600 %s`", path.c_str(), path.c_str());
  return {};
}

}  // namespace

Key Key::generate() {
  Key key;
  fill_random(key.bytes_);
  return key;
}

Result<Key> Key::decode(std::string_view text) {
  if (!text.starts_with(kFormat)) return not_a_key();
  text.remove_prefix(kFormat.size());
  if (!text.starts_with(kVersion)) {
    return Status{Error::kVersion,
                  "a key of another version of farheap; make one with `farheap keygen FILE`"};
  }
  text.remove_prefix(kVersion.size());
  Key key;
  if (text.size() != 2 * key.bytes_.size()) return not_a_key();
  for (std::byte& byte : key.bytes_) {
    std::uint8_t value = 0;
    const char* const digits = std::to_address(text.begin());
    if (std::from_chars(digits, digits + 2, value, kHexadecimal).ptr != digits + 2) return not_a_key();
    byte = std::byte{value};
    text.remove_prefix(2);
  }
  return key;
}

Result<Key> Key::parse(std::string_view text, const std::string& source) {
  std::string line;
  for (const char next : text) {
    if (!extend_line(line, next)) break;
  }
  Result<Key> key = decode(line);
  if (key.ok()) return key;
  return within(key.status(), source);
}

Result<Key> Key::read_file(const std::string& path) {
  return read_file_until(path, deadline_in(kPipePatience));
}

Result<Key> Key::read_file_until(const std::string& path, Instant deadline) {
  // Without O_NONBLOCK, opening a FIFO waits for a writer for ever.
  const Descriptor file{::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK)};
  if (!file.valid()) return system_failure("read the key file " + path, Error::kInvalid);
  const Result<std::string> line = read_line(file, path, deadline);
  if (!line.ok()) return line.status();
  Result<Key> key = parse(*line, "key file " + path);
  if (!key.ok()) return key;
  if (Status access = check_access(file, path); !access.ok()) return access;
  return key;
}

Result<std::optional<Key>> Key::of(const Settings& settings) {
  if (settings.key_file.empty() && settings.piped_key.empty()) return std::optional<Key>{};
  const Result<Key> key =
      settings.key_file.empty() ? parse(settings.piped_key, kPipedKeyVariable) : read_file(settings.key_file);
  if (!key.ok()) return key.status();
  return std::optional{*key};
}

std::string Key::text() const {
  std::string line{kFormat};
  line += kVersion;
  for (const std::byte byte : bytes_) line += format_text("%02x", std::to_integer<unsigned>(byte));
  return line + '\n';
}

Status Key::write_file(const std::string& path) const {
  const Descriptor file{::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR)};
  if (!file.valid() && errno == EEXIST) {
    return {Error::kExists, path + " exists, and may be a key in use; remove it or choose another name"};
  }
  if (!file.valid()) return system_failure("create " + path);
  const std::string line = text();
  errno = ENOSPC;  // What a short write means.
  if (::write(file.get(), line.data(), line.size()) == std::ssize(line) && ::fsync(file.get()) == 0)
    return {};
  Status failure = system_failure("write " + path);
  ::unlink(path.c_str());
  return failure;
}

Proof Key::prove(std::span<const std::byte> message) const {
  Proof proof{};
  crypto_auth_hmacsha512256(reinterpret_cast<unsigned char*>(proof.data()), octets(message), message.size(),
                            octets(bytes_));
  return proof;
}

bool Key::verify(const Proof& proof, std::span<const std::byte> message) const {
  return crypto_auth_hmacsha512256_verify(octets(proof), octets(message), message.size(), octets(bytes_)) ==
         0;
}

}  // namespace farheap

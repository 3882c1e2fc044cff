#include "transport/host/proc_files.h"

#include <glob.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>

#include "core/base/units.h"
#include "core/settings/text.h"
#include "transport/host/raw_call.h"

namespace farheap {
namespace {

constexpr std::size_t kMaxFileBytes = 128 * kMiB;

}  // namespace

std::optional<std::string> read_proc_file(const std::string& path, int directory) {
  const int descriptor = openat(directory, path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return std::nullopt;
  std::optional<std::string> text = reread_proc_file(descriptor);
  close(descriptor);
  return text;
}

std::optional<std::string> reread_proc_file(int descriptor) {
  std::string text;
  while (text.size() < kMaxFileBytes) {
    const std::size_t filled = text.size();
    text.resize(filled + kPageBytes);
    const ssize_t count = pread(descriptor, &text[filled], kPageBytes, static_cast<off_t>(filled));
    if (count < 0 && errno != EINTR) return std::nullopt;
    text.resize(filled + std::max<ssize_t>(count, 0));
    if (count == 0) break;
  }
  return text;
}

std::string_view read_start_of(const char* path, std::span<char> buffer) {
  const long descriptor = raw::call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return {};
  std::size_t filled = 0;
  for (long count = 0;
       (count = raw::call(SYS_read, descriptor, buffer.data() + filled, buffer.size() - filled)) > 0;)
    filled += count;
  raw::call(SYS_close, descriptor);
  return {buffer.data(), filled};
}

std::vector<std::string> paths_like(const std::string& pattern) {
  glob_t found{};
  std::vector<std::string> paths;
  if (glob(pattern.c_str(), 0, nullptr, &found) == 0)
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

std::optional<MapsLine> parse_maps_line(std::string_view line) {
  const auto next_word = [&line] {
    const std::string_view word = line.substr(0, line.find(' '));
    line = trim(line.substr(word.size()));
    return word;
  };
  const std::string_view span = next_word();
  MapsLine parsed;
  const char* const end = span.data() + span.size();
  const char* const dash = std::from_chars(span.data(), end, parsed.begin, 16).ptr;
  if (dash == end || *dash != '-' || std::from_chars(dash + 1, end, parsed.end, 16).ptr != end)
    return std::nullopt;
  parsed.permissions = next_word();
  if (parsed.permissions.size() != 4) return std::nullopt;
  next_word();  // The offset, and then the device.
  next_word();
  parsed.has_file = next_word() != "0";
  parsed.name = line;
  return parsed;
}

std::optional<std::uint64_t> proc_field(std::string_view text, std::string_view name) {
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (!line.starts_with(name)) continue;
    const std::string_view value = trim(line.substr(name.size()));
    const std::optional<std::uint64_t> number = parse_number(value.substr(0, value.find_first_of(" \t")));
    return number && value.ends_with("kB") ? *number * kKiB : number;
  }
  return std::nullopt;
}

std::uint64_t anonymous_bytes_in(std::string_view status) {
  std::uint64_t bytes = 0;
  for (const char* name : {"RssAnon:", "RssShmem:", "VmSwap:"}) bytes += proc_field(status, name).value_or(0);
  return bytes;
}

}  // namespace farheap

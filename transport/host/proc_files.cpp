#include "transport/host/proc_files.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "core/base/units.h"
#include "core/settings/text.h"

namespace farheap {
namespace {

constexpr std::size_t kMaxFileBytes = 4 * kMiB;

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

std::optional<std::uint64_t> proc_field(std::string_view text, std::string_view name) {
  for (const std::string_view line : split(text, '\n')) {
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

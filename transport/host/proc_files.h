// Reads the small text files of /proc and /sys. Any thread may call these.
#pragma once

#include <fcntl.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace farheap {

// The whole file, up to 128 MiB. A relative `path` starts at `directory`.
std::optional<std::string> read_proc_file(const std::string& path, int directory = AT_FDCWD);

// The same, from the start of a file that is open already.
std::optional<std::string> reread_proc_file(int descriptor);

// As much of the file as fits `buffer`, or nothing. Like `proc_field`, it allocates nothing, and is safe in
// malloc.
std::string_view read_start_of(const char* path, std::span<char> buffer);

// The number on the line that starts with `name`, such as "RssAnon:". One given in kB comes back in bytes.
std::optional<std::uint64_t> proc_field(std::string_view text, std::string_view name);

// The paths that match a shell pattern, in order.
std::vector<std::string> paths_like(const std::string& pattern);

// The first line of a mapping in a process's `maps` or `smaps`.
struct MapsLine {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
  std::string_view permissions;  // rw-p
  bool has_file = false;
  std::string_view name;
};
// Nothing for any other line.
std::optional<MapsLine> parse_maps_line(std::string_view line);

// All of a process's anonymous memory, shared or swapped out too, from the text of its `status` file.
std::uint64_t anonymous_bytes_in(std::string_view status);

}  // namespace farheap

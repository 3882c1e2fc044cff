// Reads the small text files of /proc and /sys. Any thread may call these.
#pragma once

#include <fcntl.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace farheap {

// The whole file, up to 4 MiB. A relative `path` starts at `directory`.
std::optional<std::string> read_proc_file(const std::string& path, int directory = AT_FDCWD);

// The same, from the start of a file that is open already.
std::optional<std::string> reread_proc_file(int descriptor);

// The number on the line that starts with `name`, such as "RssAnon:". One given in kB comes back in bytes.
std::optional<std::uint64_t> proc_field(std::string_view text, std::string_view name);

// All of a process's anonymous memory, shared or swapped out too, from the text of its `status` file.
std::uint64_t anonymous_bytes_in(std::string_view status);

}  // namespace farheap

#include "transport/channels/disk/spill_directory.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "transport/os/system_error.h"

namespace farheap {
namespace {

// The slash makes a file that is no directory fail.
bool is_writable_directory(const std::string& path) {
  return ::faccessat(AT_FDCWD, (path + "/").c_str(), W_OK | X_OK, AT_EACCESS) == 0;
}

bool is_in_ram(const std::string& path) {
  struct statfs system{};
  return ::statfs(path.c_str(), &system) == 0 &&
         (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC);
}

}  // namespace

Result<std::string> first_directory_on_disk(std::span<const std::string> candidates) {
  std::string problems;
  for (const std::string& path : candidates) {
    if (!problems.empty()) problems += ", ";
    if (!is_writable_directory(path)) {
      const char* const reason = describe_errno(errno);
      problems += path + ": " + reason;
    } else if (is_in_ram(path)) {
      problems += path + " is in RAM";
    } else {
      return path;
    }
  }
  return Status{Error::kNotFound,
                "no directory on a disk can take pages (" + problems + "); name one in FARHEAP_SPILL"};
}

Result<std::string> choose_spill_directory(const Settings& settings) {
  const std::string& named = settings.spill_directory;
  if (!named.empty()) {
    if (is_writable_directory(named)) return named;
    return system_failure("write to the spill directory " + named);
  }
  const char* const temporary = std::getenv("TMPDIR");
  const std::array<std::string, 2> candidates = {temporary != nullptr && *temporary != 0 ? temporary : "/tmp",
                                                 "/var/tmp"};
  return first_directory_on_disk(candidates);
}

}  // namespace farheap

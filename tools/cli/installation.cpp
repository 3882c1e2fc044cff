#include "tools/cli/installation.h"

#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>

#include "core/stats/published.h"

namespace farheap::cli {
namespace {

// Empty if there is no such file.
std::string resolved(const std::string& path) {
  std::array<char, PATH_MAX> buffer{};
  return realpath(path.c_str(), buffer.data()) != nullptr ? buffer.data() : "";
}

// Both directories are relative to the command's own.
Result<std::string> find_part(const std::string& name, const std::string& installed,
                              const std::string& built) {
  const std::string command = command_path();
  const std::string directory = command.substr(0, command.rfind('/') + 1);
  for (const std::string& place : {installed, built}) {
    const std::string path = resolved(directory + place + name);
    if (access(path.c_str(), R_OK) == 0) return path;
  }
  return Status{Error::kNotFound,
                "cannot read " + directory + installed + name +
                    "; install farheap again, and keep its bin and lib directories together"};
}

}  // namespace

std::string command_path() { return resolved("/proc/self/exe"); }

Result<std::string> library_path() { return find_part("libfarheap.so", "../lib/", "../preload/"); }

Result<std::string> agent_path() {
  Result<std::string> path = find_part(kAgentName, "../lib/farheap/", "../preload/");
  if (!path.ok() || access(path->c_str(), X_OK) == 0) return path;
  return Status{Error::kDenied,
                "cannot execute " + *path + "; install farheap again, on a file system that allows it"};
}

}  // namespace farheap::cli

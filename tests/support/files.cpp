#include "tests/support/files.h"

#include <fcntl.h>
#include <ftw.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace farheap::testing {
namespace {

constexpr int kMaxOpenDirectories = 16;

int remove_entry(const char* path, const struct stat* /*status*/, int /*type*/, FTW* /*position*/) {
  std::remove(path);
  return 0;
}

}  // namespace

std::string source_path(std::string_view relative) { return SOURCE_ROOT "/" + std::string{relative}; }
std::string build_path(std::string_view relative) { return BUILD_ROOT "/" + std::string{relative}; }

TemporaryDirectory::TemporaryDirectory() {
  const char* const parent = std::getenv("TMPDIR");
  path_ = std::string{parent != nullptr ? parent : "/tmp"} + "/farheap-test.XXXXXX";
  checked(mkdtemp(path_.data()) != nullptr ? 0 : -1, path_);
}

TemporaryDirectory::~TemporaryDirectory() {
  nftw(path_.c_str(), remove_entry, kMaxOpenDirectories, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

std::string read_file(const std::string& path) {
  const int file = checked(open(path.c_str(), O_RDONLY | O_CLOEXEC), path);
  std::string contents;
  std::array<char, 65536> buffer;
  ssize_t count = 0;
  while ((count = read(file, buffer.data(), buffer.size())) > 0) contents.append(buffer.data(), count);
  close(file);
  checked(static_cast<int>(count), path);
  return contents;
}

void write_file(const std::string& path, std::string_view contents, unsigned mode) {
  const int file = checked(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode), path);
  write_all(file, contents);
  close(file);
}

void write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    bytes.remove_prefix(checked(static_cast<int>(write(descriptor, bytes.data(), bytes.size())), "write"));
  }
}

int checked(int result, std::string_view what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), std::string{what});
  return result;
}

}  // namespace farheap::testing

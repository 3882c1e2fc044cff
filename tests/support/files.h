// Files for tests, and where the build put things. Any thread may call these.
#pragma once

#include <string>
#include <string_view>

namespace farheap::testing {

std::string source_path(std::string_view relative);
std::string build_path(std::string_view relative);
inline std::string command_path() { return build_path("tools/farheap"); }
inline std::string library_path() { return build_path("preload/libfarheap.so"); }

// Made under $TMPDIR, and removed with its contents on destruction.
class TemporaryDirectory {
 public:
  TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  const std::string& path() const { return path_; }
  std::string operator/(std::string_view name) const { return path_ + "/" + std::string{name}; }

 private:
  std::string path_;
};

bool exists(const std::string& path);
std::string read_file(const std::string& path);
void write_file(const std::string& path, std::string_view contents, unsigned mode = 0600);
void write_all(int descriptor, std::string_view bytes);

// Returns the result of a system call, or throws with `what` and errno if it is negative.
int checked(int result, std::string_view what);

}  // namespace farheap::testing

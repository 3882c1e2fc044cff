#include "transport/os/entropy.h"

#include <sys/random.h>

#include "transport/os/system_error.h"

namespace farheap {

void fill_random(std::span<std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t filled = ::getrandom(bytes.data(), bytes.size(), 0);
    if (filled < 0 && errno != EINTR)
      fatal("getrandom failed: %s; allow it in seccomp", describe_errno(errno));
    if (filled > 0) bytes = bytes.subspan(filled);
  }
}

}  // namespace farheap

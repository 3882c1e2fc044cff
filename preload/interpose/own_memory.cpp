#include "preload/interpose/own_memory.h"

#include <algorithm>
#include <cstdio>

#include "preload/attach/runtime.h"
#include "preload/base/next.h"
#include "preload/base/raw.h"
#include "preload/interpose/pinning.h"

namespace farheap::own_memory {
namespace {

using Transfer = long(int file, void* buffer, std::size_t bytes, long offset);

// A longer transfer may come back short.
constexpr std::size_t kMaxBytesBroughtIn = 4 * kMiB;

constinit Transfer* libc_read = nullptr;
constinit Transfer* libc_write = nullptr;

bool is_own_memory(int file) {
  const KeptErrno kept;
  std::array<char, 64> name{};
  std::array<char, 64> target{};
  std::snprintf(name.data(), name.size(), "/proc/thread-self/fd/%d", file);
  raw::read_link(name.data(), target.data(), target.size() - 1);
  std::snprintf(name.data(), name.size(), "/proc/%d/", raw::process_id());
  const std::string_view path = target.data();
  return path.starts_with(name.data()) && path.ends_with("/mem");
}

long transfer(Transfer* call, int file, void* buffer, std::size_t bytes, long offset) {
  const long result = call(file, buffer, bytes, offset);
  if (result >= 0 || errno != EIO || !runtime::is_attached() || !is_own_memory(file)) return result;
  const iovec wanted{reinterpret_cast<void*>(offset), std::min(bytes, kMaxBytesBroughtIn)};
  const KeptForPinning kept{{&wanted, 1}};
  return call(file, buffer, bytes, offset);
}

// Not the next library's, which may have looked these up for itself.
template <Transfer*& call>
long by_libc(int file, void* buffer, std::size_t bytes, long offset) {
  return transfer(call, file, buffer, bytes, offset);
}

}  // namespace

void take_libcs_place(const LibcSymbols& libc) {
  libc.find("pread64", libc_read);
  libc.find("pwrite64", libc_write);
  libc.redirect({{"pread", by_libc<libc_read>},
                 {"pread64", by_libc<libc_read>},
                 {"pwrite", by_libc<libc_write>},
                 {"pwrite64", by_libc<libc_write>}});
}

#define FARHEAP_WRAP_TRANSFER(name)                                                    \
  FARHEAP_EXPORT(long, name, int file, void* buffer, std::size_t bytes, long offset) { \
    return transfer(FARHEAP_NEXT_AS(Transfer, #name), file, buffer, bytes, offset);    \
  }

FARHEAP_WRAP_TRANSFER(pread)
FARHEAP_WRAP_TRANSFER(pread64)
FARHEAP_WRAP_TRANSFER(pwrite)
FARHEAP_WRAP_TRANSFER(pwrite64)

}  // namespace farheap::own_memory

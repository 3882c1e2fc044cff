#include "transport/client/lz4_host.h"

#include <lz4.h>
#include <sys/mman.h>

#include <array>
#include <cstring>

#include "transport/os/clock.h"

namespace farheap {

// The process can write to the page meanwhile, and LZ4 is not meant for input that changes.
std::size_t Lz4Host::compress(const std::byte* page, std::span<std::byte> record) {
  std::array<char, kPageBytes> copy;
  std::memcpy(copy.data(), page, copy.size());
  return LZ4_compress_default(copy.data(), reinterpret_cast<char*>(record.data()), copy.size(),
                              static_cast<int>(record.size()));
}

bool Lz4Host::decompress(std::span<const std::byte> record, std::byte* page) {
  return LZ4_decompress_safe(reinterpret_cast<const char*>(record.data()), reinterpret_cast<char*>(page),
                             static_cast<int>(record.size()), kPageBytes) == kPageBytes;
}

void Lz4Host::vacate(std::span<std::byte> pages) { madvise(pages.data(), pages.size(), MADV_DONTNEED); }

Instant Lz4Host::now() { return monotonic_now(); }

}  // namespace farheap

// Prints the processor time that sealing a page takes, and opening it, with each cipher.
//
// usage: seal-bench
#include <cstdio>
#include <ctime>
#include <vector>

#include "tools/bench/setup.h"
#include "transport/security/gcm_cipher.h"

namespace farheap::bench {
namespace {

constexpr std::size_t kPages = 256;
constexpr std::size_t kCalls = 400'000;

double microseconds_each(auto call) {
  const std::clock_t start = std::clock();
  for (std::size_t count = 0; count < kCalls; ++count) call(count % kPages);
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC * std::micro::den / kCalls;
}

void measure(GcmCipher& cipher) {
  std::vector<std::array<std::byte, kPageBytes>> pages(kPages);
  std::vector<std::array<std::byte, GcmCipher::kRecordBytes>> records(kPages);
  const double seal =
      microseconds_each([&](std::size_t index) { cipher.seal(pages[index].data(), records[index].data()); });
  const double open = microseconds_each(
      [&](std::size_t index) { CHECK(cipher.open(records[index].data(), pages[index].data())); });
  std::printf("%-20s seal %.2f us  open %.2f us\n", cipher.name(), seal, open);
}

}  // namespace
}  // namespace farheap::bench

int main() {
  using farheap::GcmCipher;
  for (const auto make : {&GcmCipher::create, &GcmCipher::create_portable})
    farheap::bench::measure(*farheap::bench::must(make()));
}

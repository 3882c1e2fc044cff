#include <criterion/criterion.h>

#include "tests/sim/model.h"
#include "transport/client/sodium_cipher.h"

namespace farheap::sim {
namespace {

constexpr std::uint64_t kValue = 12345;

std::vector<std::byte> sealed_by(PageCipher& cipher) {
  std::array<std::byte, kPageBytes> page;
  fill_page(page.data(), kValue);
  std::vector<std::byte> record(cipher.record_bytes());
  cipher.seal(page.data(), record.data());
  return record;
}

}  // namespace

TestSuite(cipher, .timeout = 60);

Test(cipher, a_record_opens_only_whole_and_only_with_its_key) {
  const auto cipher = std::move(*SodiumCipher::create());
  std::vector<std::byte> record = sealed_by(*cipher);
  std::array<std::byte, kPageBytes> page;
  cr_assert_not(page_holds(record.data(), kValue));
  cr_assert(cipher->open(record.data(), page.data()) && page_holds(page.data(), kValue));
  cr_assert_not((*SodiumCipher::create())->open(record.data(), page.data()));
  for (const std::size_t index : {std::size_t{0}, kPageBytes, record.size() - 1}) {
    record[index] ^= std::byte{1};
    cr_assert_not(cipher->open(record.data(), page.data()));
    record[index] ^= std::byte{1};
  }
}

}  // namespace farheap::sim

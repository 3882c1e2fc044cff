#include "transport/security/gcm_cipher.h"

#include <criterion/criterion.h>

#include <algorithm>
#include <set>

#include "transport/os/entropy.h"

namespace farheap {
namespace {

using Page = std::array<std::byte, kPageBytes>;
using Record = std::array<std::byte, GcmCipher::kRecordBytes>;

constexpr std::array kMakers{&GcmCipher::create, &GcmCipher::create_portable};

Record sealed(PageCipher& cipher, const Page& page) {
  Record record;
  cipher.seal(page.data(), record.data());
  return record;
}

}  // namespace

TestSuite(sealing, .timeout = 60);

Test(sealing, a_record_opens_only_whole_and_only_with_its_key) {
  for (const auto make : kMakers) {
    const auto cipher = std::move(*make());
    const Page page = random_value<Page>();
    Record record = sealed(*cipher, page);
    cr_assert_not(std::equal(page.begin(), page.end(), record.begin()));
    Page opened{};
    cr_assert(cipher->open(record.data(), opened.data()) && opened == page);
    cr_assert_not((*make())->open(record.data(), opened.data()));
    for (std::size_t index = 0; index < record.size(); ++index) {
      record[index] ^= std::byte{1};
      cr_assert_not(cipher->open(record.data(), opened.data()), "%s, byte %zu", cipher->name(), index);
      record[index] ^= std::byte{1};
    }
  }
}

Test(sealing, equal_pages_give_different_ciphertexts) {
  for (const auto make : kMakers) {
    const auto cipher = std::move(*make());
    std::set<std::vector<std::byte>> seen;
    for (int round = 0; round < 100; ++round) {
      const Record record = sealed(*cipher, Page{});
      cr_assert(seen.emplace(record.begin(), record.begin() + kPageBytes).second);
    }
  }
}

Test(sealing, a_record_of_zeros_does_not_open) {
  Page page;
  for (const auto make : kMakers) cr_assert_not((*make())->open(Record{}.data(), page.data()));
}

#if __has_include(<intel-ipsec-mb.h>)
Test(sealing, a_processor_with_aes_instructions_gets_aes) {
  if (!__builtin_cpu_supports("aes")) cr_skip_test("this processor has no AES instructions");
  const auto cipher = std::move(*GcmCipher::create());
  cr_assert_str_eq(cipher->name(), "AES-256-GCM");
}
#endif

}  // namespace farheap

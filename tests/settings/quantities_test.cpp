#include "core/settings/quantities.h"

#include <criterion/criterion.h>

namespace farheap {

using namespace std::chrono_literals;

TestSuite(quantities, .timeout = 30);

Test(quantities, sizes_are_read_as_people_type_them) {
  for (const char* text : {"2G",           "2g",     "2gb",   "2 GB", "2GiB",      "2 GiB",    "2Gi",
                           " 2G ",         "2G,",    "2.0G",  "2.G",  "2048M",     "2097152k", "2147483648",
                           "2147483648 B", "\"2G\"", "'2 G'", "2G\r", "2\u00a0GB", "02G"}) {
    const Result<std::uint64_t> bytes = parse_size(text);
    cr_assert(bytes.ok(), "%s", bytes.status().message().c_str());
    cr_expect_eq(*bytes, 2 * kGiB, "%s", text);
  }
  cr_expect_eq(*parse_size("1.5g"), 1536 * kMiB);
  cr_expect_eq(*parse_size(".25T"), 256 * kGiB);
  cr_expect_eq(*parse_size("0.1k"), 102);
}

Test(quantities, what_could_be_misread_as_a_size_is_refused_with_an_example) {
  for (const char* text : {"", "G", "-1G", "1,5G", "1,024M", "1 024M", "1.2.3G", "1e9", "0x10", "2 gigs",
                           "2GG", "2G 3G", "50%", "inf", "nan", "."}) {
    const Result<std::uint64_t> bytes = parse_size(text);
    cr_assert_not(bytes.ok(), "%s", text);
    cr_expect(bytes.status().message().ends_with("like 512M, 1.5G or 2GiB"), "%s", text);
  }
}

Test(quantities, a_huge_number_is_refused_and_does_not_wrap) {
  for (const char* text :
       {"16E", "17179869185G", "18446744073709551617", "99999999999999999999999999999999T"}) {
    cr_expect_not(parse_size(text).ok(), "%s", text);
  }
  cr_expect_not(parse_duration("18446744074s").ok());
}

Test(quantities, a_share_is_of_the_hosts_memory) {
  cr_expect_eq(*parse_size_or_share("50%", 8 * kGiB), 4 * kGiB);
  cr_expect_eq(*parse_size_or_share("12.5 %", 8 * kGiB), kGiB);
  cr_expect_eq(*parse_size_or_share("100%", 8 * kGiB), 8 * kGiB);
  cr_expect_not(parse_size_or_share("100.1%", 8 * kGiB).ok());
}

Test(quantities, durations_are_read_as_people_type_them) {
  for (const char* text : {"90", "90s", "90 S", "1.5m", "1.5 min", "90000ms", "90 seconds", "0.025h"}) {
    const Result<Duration> duration = parse_duration(text);
    cr_assert(duration.ok(), "%s", text);
    cr_expect(*duration == 90s, "%s", text);
  }
  for (const char* text : {"", "s", "-5s", "1m30s", "5 fortnights", "1:30"}) {
    cr_expect_not(parse_duration(text).ok(), "%s", text);
  }
}

Test(quantities, formats_are_short_and_round) {
  cr_expect(format_size(0) == "0");
  cr_expect(format_size(1023) == "1023");
  cr_expect(format_size(1536 * kMiB) == "1.5G");
  cr_expect(format_size(100 * kMiB + 1) == "100M");
  cr_expect(format_size(10 * kMiB - 1) == "10M");
  cr_expect(format_duration(1500us) == "1.5ms");
  cr_expect(format_duration(60s) == "60s");
  cr_expect(format_duration(5min) == "5m");
}

}  // namespace farheap

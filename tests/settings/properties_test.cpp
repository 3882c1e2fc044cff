#include <criterion/criterion.h>
#include <rapidcheck.h>

#include "tests/settings/invariants.h"

namespace farheap {
namespace {

void fix_the_seed() { setenv("RC_PARAMS", "seed=1 max_success=500", 0); }

std::string one_of(std::vector<std::string> words) { return *rc::gen::elementOf(std::move(words)); }

}  // namespace

TestSuite(settings_properties, .init = fix_the_seed, .timeout = 60);

Test(settings_properties, a_size_means_the_same_however_it_is_spelt) {
  cr_assert(rc::check([] {
    const auto number = *rc::gen::inRange<std::uint64_t>(0, 1'000'000);
    const auto power = *rc::gen::inRange<std::uint64_t>(0, 4);
    const std::string text = one_of({"", " "}) + std::to_string(number) + one_of({"", ".0"}) +
                             one_of({"", " "}) + one_of({"kmgt", "KMGT"})[power] +
                             one_of({"", "b", "B", "iB"}) + one_of({"", ",", " "});
    RC_ASSERT(*parse_size(text) == number << (10 * (power + 1)));
  }));
}

Test(settings_properties, a_formatted_size_is_short_and_reads_back_within_five_percent) {
  cr_assert(rc::check([](std::uint64_t bits) {
    const std::uint64_t bytes = bits % (kMaxSizeBytes >> *rc::gen::inRange<std::uint64_t>(0, 60));
    const std::string text = format_size(bytes);
    RC_ASSERT(text.size() <= 5U);
    const std::uint64_t back = *parse_size(text);
    RC_ASSERT(std::max(back, bytes) - std::min(back, bytes) <= bytes / 20);
  }));
}

Test(settings_properties, one_slip_in_a_name_never_passes_in_silence) {
  cr_assert(rc::check([] {
    std::string name(all_settings()[*rc::gen::inRange<std::size_t>(0, all_settings().size())].variable);
    const auto at = *rc::gen::inRange(kVariablePrefix.size(), name.size());
    name.replace(at, *rc::gen::inRange<std::size_t>(0, 2), one_of({"", "Q", "Z"}));
    if (find_setting(name) != nullptr) RC_DISCARD("no slip");
    const std::string entry = name + "=1";
    const Result<Settings> settings = parse_settings(std::array<const char*, 2>{entry.c_str()}.data(), kGiB);
    RC_ASSERT(settings.status().message().find("did you mean") != std::string::npos);
  }));
}

Test(settings_properties, any_mixture_of_fragments_is_read_or_refused_in_one_line) {
  cr_assert(rc::check([] {
    std::string text;
    for (std::size_t count = *rc::gen::inRange<std::size_t>(0, 8); count > 0; --count) {
      text += one_of({"tcp://", "shm:///", "[", "]",  "::1", ":",    ",",
                      " ",      "\n",      "a", "@",  "/",   "%",    "7411",
                      "0",      ".",       "G", "ms", "\"",  "\xff", "99999999999999999999"});
    }
    check_settings_invariants(text);
  }));
}

}  // namespace farheap

// Runs a role of tests/semantics under farheap. Most fill 128 MiB.
#pragma once

#include <criterion/criterion.h>

#include <algorithm>

#include "tests/support/product.h"

namespace farheap::testing {

inline constexpr std::uint64_t kDataBytes = 128 * kMiB;
inline constexpr std::uint64_t kDataPages = kDataBytes / kPageBytes;
inline constexpr std::uint64_t kLimitBytes = 32 * kMiB;

inline std::string semantics_path() { return build_path("tests/semantics/semantics"); }
inline Arguments scenario(const std::string& name) { return {semantics_path(), name}; }

inline ProcessOptions paged_to(const std::string& urls, Environment more = {}) {
  more.insert({{"FARHEAP_LOCAL", "32M"}, {"FARHEAP_REMOTE", urls}});
  return {.environment = more};
}

// The run succeeded, and most of what did not fit was evicted.
inline void assert_paged(const PagedOutcome& outcome) {
  cr_assert(outcome.status == 0, "%s", outcome.describe().c_str());
  cr_assert(outcome.total("pages_evicted") >= kDataPages / 2, "%lu pages were evicted: %s",
            outcome.total("pages_evicted"), outcome.describe().c_str());
}

inline void assert_within_promise(const Outcome& outcome) {
  constexpr std::uint64_t kSlackBytes = 16 * kMiB;
  constexpr std::uint64_t kUnpageableBytes = 4 * kMiB;  // libc, the program's text and its stack.
  cr_assert(outcome.peak_rss_bytes <= kLimitBytes + kSlackBytes + kUnpageableBytes, "peak RSS is %lu MiB",
            outcome.peak_rss_bytes / kMiB);
}

inline bool is_one_line(const std::string& text) { return std::ranges::count(text, '\n') == 1; }

// A scenario that stops at its checkpoints until the test has looked, and counted whole pages on its nodes.
class PausingJob : public Process {
 public:
  PausingJob(const std::string& name, const std::string& urls)
      : Process(concat(launch_prefix(Launch::kFarheapRun), scenario(name)),
                {.environment = paged_to(urls, {{"FARHEAP_COMPRESS", "0"}}).environment,
                 .keep_input_open = true}) {
    await_line("checkpoint");
  }

  void advance() {
    send("\n");
    await_line("checkpoint");
  }

  Outcome finish() {
    close_input();
    const Outcome outcome = wait();
    cr_assert(outcome.status == 0, "%s", outcome.describe().c_str());
    return outcome;
  }
};

}  // namespace farheap::testing

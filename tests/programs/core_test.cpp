// What a crash leaves of far pages.
#include <sys/stat.h>

#include <csignal>

#include "tests/programs/scenario.h"

namespace farheap::testing {
namespace {

struct Crash {
  explicit Crash(const std::string& role) {
    if (read_file("/proc/sys/kernel/core_pattern").find_first_of("|@/") != std::string::npos)
      cr_skip_test("this host does not dump cores in the working directory");
    checked(mkdir((directory / "work").c_str(), 0700), directory.path());
    ProcessOptions options = paged_to(node.url());
    options.directory = directory.path();
    outcome = run_paged({"sh", "-c", R"(exec "$0" "$1" 2>errors)", semantics_path(), role}, options);
    cr_assert(outcome.signal == SIGABRT, "%s", outcome.describe().c_str());
    cr_assert(eventually([&] { return is_one_line(errors()); }), "%s", errors().c_str());
  }

  std::string errors() const { return read_file(directory / "errors"); }
  Outcome check_core() const {
    return run({"sh", "-c", R"(exec "$0" --check_core <$(ls work/*))", semantics_path()},
               {.environment = {{"ADDRESS", outcome.out}}, .directory = directory.path()});
  }

  NodeProcess node;
  TemporaryDirectory directory;
  PagedOutcome outcome;
};

}  // namespace

TestSuite(core, .timeout = 180);

Test(core, gets_the_far_pages_with_one_line) {
  const Crash crash{"--crash"};
  const Outcome check = crash.check_core();
  cr_expect(check.status == 0, "%s", check.describe().c_str());
  cr_expect(is_one_line(crash.errors()) && contains(crash.errors(), "M of semantics that was far"), "%s",
            crash.errors().c_str());
}

// The agent looks each second, so now and then it does see where the program has gone.
Test(core, that_is_out_of_reach_is_said_to_lack_them) {
  cr_expect(eventually([] {
    const Crash crash{"--crash_out_of_sight"};
    const bool lacks = contains(crash.errors(), "the core of semantics lacks");
    cr_expect_eq(crash.check_core().status != 0, lacks, "%s", crash.errors().c_str());
    return lacks;
  }));
}

}  // namespace farheap::testing

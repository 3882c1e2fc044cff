// Our malloc beside other allocators, other preloaded libraries and tight limits.
#include "tests/programs/scenario.h"

namespace farheap::testing {
namespace {

void expect_success(const Arguments& command, const Environment& environment = {}) {
  const PagedOutcome outcome = run_paged(command, {.environment = environment});
  cr_expect(outcome.status == 0 && outcome.err.empty(), "%s", outcome.describe().c_str());
}

}  // namespace

TestSuite(allocator, .timeout = 180);

Test(allocator, one_behind_ours_is_kept_and_paged) {
  const NodeProcess node;
  for (const auto& [library, function] : {std::pair{"libjemalloc.so.2", "mallocx"},
                                          {"libtcmalloc_minimal.so.4", "tc_malloc"},
                                          {"libmimalloc.so.2", "mi_malloc"}}) {
    assert_paged(run_paged(scenario("--mix_own_allocator_with_free"),
                           paged_to(node.url(), {{"LD_PRELOAD", library}, {"ALLOCATE", function}})));
  }
}

Test(allocator, a_program_that_is_ruled_out_keeps_glibcs) {
  expect_success(scenario("--require_glibc_malloc"), {{"FARHEAP_EXCEPT", "semantics"}});
  expect_success(scenario("--require_glibc_malloc"), {{"FARHEAP_ONLY", "other"}});
  cr_expect_neq(run_paged(scenario("--require_glibc_malloc"), {}).status, 0);
}

Test(allocator, a_sanitized_program_runs) {
  const TemporaryDirectory directory;
  write_file(directory / "main.c",
             "#include <stdlib.h>\nint main(void) { free(calloc(1, 100 << 20)); return 0; }\n");
  for (const std::string sanitizer : {"address", "leak"}) {
    const Outcome built =
        run({"cc", "-fno-builtin", "-fsanitize=" + sanitizer, "main.c"}, {.directory = directory.path()});
    cr_assert(built.status == 0, "%s", built.describe().c_str());
    expect_success({directory / "a.out"}, {{"FARHEAP_LOCAL", "8M"}});
  }
}

Test(allocator, a_preloaded_clock_may_allocate) {
  expect_success(scenario("--allocate_a_while"),
                 {{"LD_PRELOAD", build_path("tests/semantics/libplugin.so")}});
}

Test(allocator, a_small_program_can_lock_all_its_memory) {
  expect_success({build_path("tests/programs/small_daemon"), "lock"});
}

Test(allocator, a_small_program_runs_in_a_small_address_space) {
  expect_success({"prlimit", "--as=8388608", build_path("tests/programs/small_daemon")});
}

Test(allocator, an_audited_program_starts_and_keeps_its_tunables) {
  const std::string auditor = build_path("tests/semantics/libauditor.so");
  expect_success(scenario("--allocate_a_while"), {{"LD_AUDIT", auditor}});
  const PagedOutcome outcome =
      run_paged({"env", "-i", "LD_AUDIT=" + auditor, "GLIBC_TUNABLES=glibc.malloc.perturb=0", "printenv",
                 "GLIBC_TUNABLES"},
                {});
  cr_expect(outcome.out.ends_with(":glibc.malloc.perturb=0\n") && outcome.err.empty(), "%s",
            outcome.describe().c_str());
}

}  // namespace farheap::testing

// --help, the man pages and the completion.
#include "core/settings/table.h"
#include "tests/cli/holder.h"
#include "tools/cli/commands.h"

namespace farheap::testing {
namespace {

// What bash offers for the last of `words`, one on each line.
std::string completions(const Arguments& words) {
  const Outcome outcome = run(concat(
      {"bash", "-c",
       R"(. "$0"; COMP_WORDS=(farheap "$@"); COMP_CWORD=$#; _farheap; printf '%s\n' "${COMPREPLY[@]}")",
       build_path("tools/manual/farheap")},
      words));
  return outcome.out + outcome.err;
}

}  // namespace

TestSuite(help, .timeout = 120);

Test(help, every_command_has_help_and_a_man_page_with_all_its_options) {
  const std::string overview = output_of({"--help"});
  for (const cli::Command& command : cli::root_command().subcommands) {
    cr_expect_neq(contains(overview, "\n  " + command.name + " "), command.hidden, "%s",
                  command.name.c_str());
    if (command.hidden) continue;
    const std::string help = output_of({command.name, "--help"});
    cr_expect(help == output_of({"help", command.name}));
    const Outcome page = run({"groff", "-man", "-Tascii", "-P-cbou", "-ww",
                              build_path("tools/manual/man1/farheap-" + command.name + ".1")});
    cr_expect(page.status == 0 && page.err.empty(), "%s", page.describe().c_str());
    for (const cli::Option& option : command.options) {
      expect_text(help, "\n  --" + option.name);
      expect_text(page.out, " --" + option.name);
    }
  }
}

Test(help, run_lists_every_setting) {
  const std::string help = output_of({"run", "--help"});
  for (const SettingInfo& setting : all_settings()) expect_text(help, std::string(setting.variable) + ";");
}

Test(help, a_mistake_in_the_arguments_gives_2_and_a_hint) {
  expect_failure(run_farheap({"stats"}), 2, "did you mean stat?");
  expect_failure(run_farheap({"stat", "1", "2"}), 2, "unexpected \"2\"");
  expect_failure(run_farheap({"stat", "--every"}), 2, "--every");
  expect_failure(run_farheap({"limit", "1"}), 2, "SIZE is missing; see `farheap limit --help`");
  cr_expect_eq(run_farheap({}).status, 2);
}

Test(help, completion_knows_commands_flags_and_values) {
  cr_expect(completions({"do"}) == "doctor\n");
  cr_expect(completions({"rec"}) == "recall\n");
  cr_expect(completions({"tri"}) == "\n");
  cr_expect(completions({"run", "--local", "1G", "--job"}) == "--job-local\n");
  cr_expect(completions({"run", "--remote", "tcp", ":", "//a", "--eviction", "=", "p"}) == "protect\n");
  cr_expect(completions({"run", "--spill", "/pro"}) == "/proc\n");
  expect_text(completions({"run", "--strict", "--", "printen"}), "printenv\n");
  cr_expect(completions({"run", "--", "sort", "--loc"}) == "\n");
}

}  // namespace farheap::testing

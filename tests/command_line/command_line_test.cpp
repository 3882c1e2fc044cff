// How the words after a subcommand's name are read.
#include "tools/cli/command_line.h"

#include <criterion/criterion.h>

#include "tools/cli/help.h"

namespace farheap::cli {
namespace {

const Command kRun{.options = {{.name = "local", .value_name = "SIZE"},
                               {.name = "listen", .value_name = "URL", .repeats = true},
                               {.name = "strict"},
                               {.name = "encrypt", .value_name = "WHEN", .bare_value = "1"}},
                   .operands = {{.name = "COMMAND", .is_command_line = true}}};
const Command kStat{.options = {{.name = "json"}}, .operands = {{.name = "PID"}}};

// What was read, as NAME=VALUE pairs, or else the message.
void expect_read(const Command& command, const std::vector<std::string>& words, const std::string& expected) {
  const Result<Arguments> arguments = parse_command_line(command, words);
  std::string text = arguments.status().message();
  for (const char* name : {"help", "local", "listen", "strict", "encrypt", "json", "COMMAND", "PID"}) {
    if (!arguments.ok()) break;
    for (const std::string& value : arguments->values(name))
      text += (text.empty() ? "" : " ") + (name + ("=" + value));
  }
  cr_expect(text == expected, "got '%s', not '%s'", text.c_str(), expected.c_str());
}

}  // namespace

TestSuite(command_line, .timeout = 60);

Test(command_line, a_value_follows_a_space_or_an_equals_sign) {
  expect_read(kRun, {"--local", "-1", "--listen=a=b", "--listen", "--", "--strict", "--strict", "x"},
              "local=-1 listen=a=b listen=-- strict=1 strict=1 COMMAND=x");
  expect_read(kRun, {"--local", "", "x"}, "local= COMMAND=x");
}

Test(command_line, an_optional_value_never_takes_the_next_word) {
  expect_read(kRun, {"--encrypt", "0"}, "encrypt=1 COMMAND=0");
  expect_read(kRun, {"--encrypt=0", "x"}, "encrypt=0 COMMAND=x");
  cr_expect(synopsis_of(kRun.options.back()) == "--encrypt[=WHEN]");
}

Test(command_line, options_end_at_a_command_line_or_two_dashes) {
  expect_read(kRun, {"x", "--help", "--", "[a,b]"}, "COMMAND=x COMMAND=--help COMMAND=-- COMMAND=[a,b]");
  expect_read(kRun, {"--", "--strict", "--"}, "COMMAND=--strict COMMAND=--");
  expect_read(kStat, {"1", "--json"}, "json=1 PID=1");
  expect_read(kStat, {"--", "--json"}, "PID=--json");
  expect_read(kStat, {"-"}, "PID=-");
}

Test(command_line, help_comes_before_mistakes) {
  expect_read(kRun, {"--nonsense", "--help"}, "help=1");
  expect_read(kStat, {"1", "2", "-h"}, "help=1");
}

Test(command_line, a_mistake_is_named) {
  expect_read(kRun, {"--locl=1", "x"}, "unknown option \"--locl\" (did you mean --local?)");
  expect_read(kRun, {"--local"}, "--local: 1 required SIZE missing");
  expect_read(kRun, {"--local=", "x"}, "--local: 1 required SIZE missing");
  expect_read(kRun, {"--local=1", "--local=2", "x"}, "--local is given more than once");
  expect_read(kRun, {"--strict=0", "x"}, "--strict takes no value");
  expect_read(kRun, {"--strict", "--"}, "COMMAND is missing");
  expect_read(kStat, {"1", "2"}, "unexpected \"2\"");
}

}  // namespace farheap::cli

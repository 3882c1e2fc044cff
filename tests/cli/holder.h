// Runs tests/cli/holder.c under farheap, and looks at it as a user would.
#pragma once

#include <criterion/criterion.h>

#include <string>

#include "tests/support/product.h"

namespace farheap::testing {

inline std::string holder_path() { return build_path("tests/cli/holder"); }

// The standard output of a `farheap` command that must succeed.
inline std::string output_of(const Arguments& arguments) {
  const Outcome outcome = run_farheap(arguments);
  cr_assert_eq(outcome.status, 0, "%s", outcome.describe().c_str());
  return outcome.out;
}

inline void expect_text(const std::string& text, const std::string& part) {
  cr_expect(contains(text, part), "no \"%s\" in:\n%s", part.c_str(), text.c_str());
}

inline std::size_t occurrences(const std::string& text, const std::string& part) {
  std::size_t count = 0;
  for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

// That a command ends with `status`, and says only one line, which holds `part`.
inline void expect_failure(const Outcome& outcome, int status, const std::string& part) {
  cr_expect(outcome.status == status && outcome.out.empty() && occurrences(outcome.err, "\n") == 1, "%s",
            outcome.describe().c_str());
  expect_text(outcome.err, part);
}

class Holder {
 public:
  Holder(const NodeProcess& node, const Arguments& flags, const std::string& program = holder_path(),
         const Environment& environment = {})
      : process_(concat(concat({command_path(), "run", "--remote", node.url()}, flags), {"--", program}),
                 {.environment = environment, .keep_input_open = true}) {}

  void tell(const std::string& command) {
    process_.send(command + "\n");
    process_.await_line("done");
  }

  // Checks its heap, and ends it.
  Outcome finish() {
    tell("verify");
    process_.close_input();
    return process_.wait();
  }

  std::string pid() const { return std::to_string(process_.pid()); }
  Json stat() const { return Json{output_of({"stat", pid(), "--json"})}; }
  Process& process() { return process_; }

 private:
  Process process_;
};

}  // namespace farheap::testing

// Other tests trust these helpers to notice a failure, so each is shown one.
#include <criterion/criterion.h>

#include <csignal>
#include <stdexcept>

#include "tests/support/product.h"

namespace farheap::testing {

TestSuite(support, .timeout = 120);

Test(support, run_reports_output_and_status) {
  const Outcome outcome =
      run({"sh", "-c", "cat; echo $WORD >&2; exit 3"}, {.environment = {{"WORD", "b"}}, .input = "a"});
  cr_assert(outcome.status == 3 && outcome.out == "a" && outcome.err == "b\n", "%s",
            outcome.describe().c_str());
}

Test(support, run_kills_at_the_deadline) {
  const Outcome outcome = run({"sleep", "1000"}, {.timeout = std::chrono::milliseconds{20}});
  cr_assert(outcome.timed_out && outcome.signal == SIGKILL && outcome.status != 0);
}

Test(support, await_line_consumes_lines_and_notices_the_end) {
  Process echo{{"cat"}, {.keep_input_open = true}};
  echo.send("other\nsaid one\nsaid two\n");
  cr_assert(echo.await_line("said ") == "one");
  cr_assert(echo.await_line("said ") == "two");
  echo.close_input();
  cr_assert_throw(echo.await_line("said "), std::runtime_error);
}

Test(support, temporary_directory_goes_with_its_contents) {
  std::string path;
  {
    const TemporaryDirectory directory;
    path = directory.path();
    write_file(directory / "file", "text");
    cr_assert(read_file(directory / "file") == "text");
  }
  cr_assert(!exists(path));
}

Test(support, json_is_read_by_path_and_strictly) {
  const Json json{R"({"a": 7, "b": {"c": 0.5}, "d": [{"e": "f"}, {"e": true}], "g": []})"};
  cr_assert(json.count("a") == 7 && json.number("b/c") == 0.5 && json.text("d/0/e") == "f");
  cr_assert(json.flag("d/1/e") && json.size("d") == 2 && json.size("g") == 0);
  cr_assert_throw(json.count("missing"), std::runtime_error);
  cr_assert_throw(Json{"{"}, std::runtime_error);
}

}  // namespace farheap::testing

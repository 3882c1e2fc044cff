#include "tools/cli/monitor/top_screen.h"

#include <criterion/criterion.h>

#include <algorithm>

namespace farheap::cli {
namespace {

std::vector<ProcessRow> processes(std::size_t count) {
  std::vector<ProcessRow> rows(count);
  for (std::size_t index = 0; index < count; ++index) {
    rows[index] = {
        {.pid = 4'000'000 + index,
         .command = "a-long-name\x1b[2J\xff-that-goes-on-and-on-and-on",
         .job_id = "job-" + std::to_string(index % 5),
         .local_limit_bytes = 1023 * kGiB,
         .cap_bytes = index % 2 == 0 ? 800 * kGiB : 0,
         .cap_used_bytes = 600 * kGiB,
         .local_bytes = 500 * kGiB,
         .far_bytes = 300 * kGiB,
         .unmanaged_bytes = 200 * kGiB,
         .nodes = {{"tcp://mem" + std::to_string(index), index == 7 ? NodeState::kLost : NodeState::kUp}}},
        {.faults = 1e6, .stalled = 64, .prefetch_accuracy = 1, .p99 = std::chrono::microseconds{999}}};
  }
  return rows;
}

std::vector<std::string> screen(std::size_t process_count, TopView view) {
  const std::vector<NodeAnswer> answers = {
      {{.host = "asked"}, NodeStats{.capacity_bytes = kGiB, .used_bytes = kMiB}}};
  std::vector<std::string> lines;
  for (const Line& line : lay_out(processes(process_count), answers, view)) {
    std::string& text = lines.emplace_back();
    for (const Piece& piece : line) text += piece.text;
  }
  return lines;
}

bool shows(const std::vector<std::string>& lines, const std::string& part) {
  return std::ranges::any_of(lines,
                             [&](const std::string& line) { return line.find(part) != std::string::npos; });
}

}  // namespace

TestSuite(top_screen, .timeout = 30);

Test(top_screen, fills_any_usual_terminal_without_overflowing_it) {
  for (std::size_t columns = 80; columns < 200; ++columns) {
    for (const std::size_t count : {0, 1, 30}) {
      const std::size_t rows = 3 + columns % 40;
      const std::vector<std::string> lines = screen(count, {.columns = columns, .rows = rows});
      cr_assert_eq(lines.size(), rows);
      for (const std::string& line : lines) cr_assert_leq(line.size(), columns, "%s", line.c_str());
      cr_assert_not(shows(lines, "\x1b"));
    }
  }
}

Test(top_screen, eighty_columns_hold_the_bar_and_every_main_figure) {
  const std::vector<std::string> lines = screen(1, {.columns = 80, .rows = 24});
  cr_expect(lines[2] == "4000000 a-long-nam [#####===..]  500G 1023G      0  200G  1.0M 999us  100% 6400%",
            "%s", lines[2].c_str());
}

Test(top_screen, each_job_shows_its_cgroup_against_the_cap) {
  const std::vector<std::string> lines = screen(2, {.columns = 80, .rows = 24});
  cr_expect(lines[6] == "job-0                  1   500G      0 [###################      ]   600G   800G",
            "%s", lines[6].c_str());
  cr_expect(lines[7].starts_with("job-1 ") && lines[7].ends_with("no cap"), "%s", lines[7].c_str());
  cr_expect(shows(screen(50, {.columns = 80, .rows = 24}), "JOB (3 of 5)"));
}

Test(top_screen, a_crowd_scrolls_and_a_sick_node_stays_in_sight) {
  const std::vector<std::string> lines = screen(50, {.columns = 80, .rows = 24, .first_process = 1000});
  cr_expect(shows(lines, "4000049") && shows(lines, "-50 of 50)"));
  cr_expect(shows(lines, "lost") && shows(lines, "more nodes"));
}

}  // namespace farheap::cli

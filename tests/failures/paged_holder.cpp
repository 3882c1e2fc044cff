#include "tests/failures/paged_holder.h"

#include <algorithm>
#include <csignal>
#include <stdexcept>

namespace farheap::testing {
namespace {

Arguments holder_command(const HolderOptions& options) {
  Arguments holder{build_path("tests/failures/holder"), std::to_string(options.heap_mib)};
  if (options.compresses) holder.emplace_back("compressible");
  return concat(concat(options.prefix, {"env", "LD_PRELOAD=" + options.library}), holder);
}

ProcessOptions process_options(Environment settings, const HolderOptions& options,
                               const std::string& report) {
  settings["FARHEAP_LOCAL"] = std::to_string(options.local_mib) + "M";
  settings["FARHEAP_REPORT"] = report;
  return {.environment = std::move(settings), .keep_input_open = true};
}

// A holder does nothing but go round a heap larger than its limit, so it earns this warning whenever a test
// lasts five seconds. tests/cli/limits_test.cpp tests the warning.
void drop_thrash_warning(std::string& messages) {
  const std::size_t found = messages.find(") is thrashing: ");
  if (found == std::string::npos) return;
  const std::size_t start = messages.rfind("farheap: ", found);
  messages.erase(start, messages.find('\n', found) + 1 - start);
}

}  // namespace

PagedHolder::PagedHolder(Environment settings, const HolderOptions& options)
    : process_(holder_command(options), process_options(std::move(settings), options, report_path())) {}

std::string PagedHolder::order(const std::string& line) {
  begin(line);
  return await_done();
}

void PagedHolder::begin_churn() {
  begin("churn");
  process_.await_line("churning");
}

void PagedHolder::await_fetches(std::uint64_t pages) {
  const std::uint64_t goal = stat().count("pages_fetched") + pages;
  if (!eventually([&] { return stat().count("pages_fetched") >= goal; })) {
    throw std::runtime_error("the holder fetches nothing: " + stat().source());
  }
}

Json PagedHolder::stat() const {
  const Outcome outcome = run_farheap({"stat", std::to_string(process_.pid()), "--json"});
  if (outcome.status != 0)
    throw std::runtime_error(outcome.describe() + "\nThe holder said: " + process_.err());
  return Json{outcome.out};
}

PagedOutcome PagedHolder::finish() {
  process_.close_input();
  PagedOutcome outcome{process_.wait(), read_reports(report_path())};
  if (outcome.status != 0 || outcome.total("pages_evicted") == 0) {
    throw std::runtime_error("the holder failed, or evicted nothing: " + outcome.describe());
  }
  drop_thrash_warning(outcome.err);
  return outcome;
}

std::string PagedHolder::die_of(const std::string& line) {
  begin(line);
  process_.close_input();
  Outcome outcome = process_.wait();
  drop_thrash_warning(outcome.err);
  if (outcome.signal != SIGBUS || contains(outcome.out, "wrong") ||
      std::ranges::count(outcome.err, '\n') != 1) {
    throw std::runtime_error("expected one message and SIGBUS: " + outcome.describe());
  }
  return outcome.err;
}

Nodes::Nodes(std::size_t count, const NodeOptions& options) {
  while (nodes_.size() < count) urls_ += nodes_.emplace_back(options).url() + ",";
}

std::vector<std::size_t> Nodes::by_use() {
  std::vector<std::pair<std::uint64_t, std::size_t>> use;
  for (std::size_t index = 0; index < nodes_.size(); ++index) {
    if (nodes_[index].process().running()) use.emplace_back(nodes_[index].stat().count("used_bytes"), index);
  }
  std::ranges::sort(use, std::greater());
  std::vector<std::size_t> order(use.size());
  std::ranges::transform(use, order.begin(), [](const auto& entry) { return entry.second; });
  return order;
}

void Nodes::kill(std::size_t index) {
  nodes_[index].process().signal(SIGKILL);
  nodes_[index].process().wait();
}

void await_rebuild(const PagedHolder& holder, std::size_t lost_node) {
  const std::string used = "nodes/" + std::to_string(lost_node) + "/used_bytes";
  const bool rebuilt = eventually([&] {
    const Json stat = holder.stat();
    return stat.count(used) == 0 && stat.count("degraded_bytes") == 0;
  });
  if (!rebuilt) throw std::runtime_error("copies are not rebuilt: " + holder.stat().source());
}

}  // namespace farheap::testing

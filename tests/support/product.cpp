#include "tests/support/product.h"

#include <algorithm>
#include <cstdlib>
#include <stdexcept>

namespace farheap::testing {
namespace {

std::string listen_url(const std::string& listen, const TemporaryDirectory& directory) {
  if (listen == "shm") return "shm://" + directory / "node";
  if (listen == "tcp") return "tcp://127.0.0.1:0";
  if (listen != "rdma") return listen;
  if (rdma_address().empty()) throw std::runtime_error("rdma needs the guest: use tests/lab/in-guest");
  return "rdma://" + rdma_address() + ":0";
}

Environment key_setting(const Arguments& arguments) {
  const auto flag = std::ranges::find(arguments, "--key-file");
  if (arguments.end() - flag < 2) return {};
  return {{"FARHEAP_KEY_FILE", flag[1]}};
}

Arguments serve_command(const NodeOptions& options, const TemporaryDirectory& directory) {
  const std::string url = listen_url(options.listen, directory);
  Arguments command{command_path(), "serve", "--listen", url, "--capacity", options.capacity};
  // The guest's address is not loopback, though nothing outside the guest can reach it.
  if (options.listen == "rdma" && key_setting(options.arguments).empty()) command.emplace_back("--insecure");
  return concat(command, options.arguments);
}

}  // namespace

std::string rdma_address() {
  const char* const address = std::getenv("RDMA_ADDR");
  return address != nullptr ? address : "";
}

NodeProcess::NodeProcess(const NodeOptions& options)
    : stat_environment_(key_setting(options.arguments)),
      process_(serve_command(options, directory_)),
      url_(process_.await_line("listening ")) {}

Json NodeProcess::stat() const {
  const Outcome outcome = run_farheap({"stat", url_, "--json"}, {.environment = stat_environment_});
  if (outcome.status != 0) throw std::runtime_error("farheap stat " + url_ + ": " + outcome.describe());
  return Json{outcome.out};
}

Outcome run_farheap(const Arguments& arguments, const ProcessOptions& options) {
  return run(concat({command_path()}, arguments), options);
}

std::uint64_t PagedOutcome::total(const std::string& field) const {
  std::uint64_t sum = 0;
  for (const Json& report : reports) sum += report.count(field);
  return sum;
}

std::uint64_t PagedOutcome::largest(const std::string& field) const {
  std::uint64_t most = 0;
  for (const Json& report : reports) most = std::max(most, report.count(field));
  return most;
}

Arguments launch_prefix(Launch launch) {
  if (launch == Launch::kBarePreload) return {"env", "LD_PRELOAD=" + library_path()};
  return {command_path(), "run", "--"};
}

PagedOutcome run_paged(const Arguments& command, ProcessOptions options, Launch launch) {
  const TemporaryDirectory directory;
  options.environment["FARHEAP_REPORT"] = directory / "report";
  return {run(concat(launch_prefix(launch), command), options), read_reports(directory / "report")};
}

std::vector<Json> read_reports(const std::string& path) {
  return exists(path) ? parse_json_lines(read_file(path)) : std::vector<Json>{};
}

}  // namespace farheap::testing

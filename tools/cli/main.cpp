// The `farheap` command: finds the subcommand that the user named, and runs it.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <span>

#include "core/settings/spelling.h"
#include "core/settings/text.h"
#include "tools/cli/command_line.h"
#include "tools/cli/commands.h"
#include "tools/cli/help.h"

namespace farheap::cli {
namespace {

int print(const std::string& text) { return std::fputs(text.c_str(), stdout) < 0 ? kFailureStatus : 0; }

int refuse(const Command& command, const std::string& path, const std::string& reason) {
  log_line("%s; see `%s --help`", reason.c_str(), path.c_str());
  return command.usage_status;
}

std::string unknown_command(const Command& parent, const std::string& word) {
  std::string reason = "unknown command " + in_quotes(word);
  for (const Command& command : parent.subcommands) {
    if (!command.hidden && is_near_miss(word, command.name)) {
      return reason + " (did you mean " + command.name + "?)";
    }
  }
  return reason;
}

int run(const Command& command, const std::string& path, std::span<const std::string> words) {
  const Result<Arguments> arguments = parse_command_line(command, words);
  if (!arguments.ok()) return refuse(command, path, arguments.status().message());
  if (arguments->has(kHelpOption)) return print(help_of(command, path));
  const Result<int> status = command.run(*arguments);
  if (status.ok()) return *status;
  log_line("%s", status.status().message().c_str());
  return command.failure_status;
}

int dispatch(std::vector<std::string> all_words) {
  if (all_words == std::vector<std::string>{"--version"}) return print("farheap " FARHEAP_VERSION "\n");
  if (!all_words.empty() && all_words.front() == "help") {
    all_words.erase(all_words.begin());
    all_words.emplace_back("--help");
  }
  const Command root = root_command();
  const Command* command = &root;
  std::string path = root.name;
  std::span<const std::string> words = all_words;
  for (; command->run == nullptr; words = words.subspan(1)) {
    if (words.empty()) {
      std::fputs(help_of(*command, path).c_str(), stderr);
      return kUsageStatus;
    }
    if (words.front() == "--help" || words.front() == "-h") return print(help_of(*command, path));
    const auto found = std::ranges::find(command->subcommands, words.front(), &Command::name);
    if (found == command->subcommands.end()) {
      return refuse(*command, path, unknown_command(*command, words.front()));
    }
    command = &*found;
    path += " " + command->name;
  }
  return run(*command, path, words);
}

}  // namespace
}  // namespace farheap::cli

int main(int argc, char** argv) {
  using farheap::cli::kFailureStatus;
  farheap::set_log_sink({
      .write = [](std::string_view line) { std::fwrite(line.data(), 1, line.size(), stderr); },
      .end_process = [] { std::abort(); },
  });
  try {
    const int status = farheap::cli::dispatch({argv + std::min(argc, 1), argv + argc});
    if (status != 0 || (std::fflush(stdout) == 0 && std::ferror(stdout) == 0)) return status;
    farheap::log_line("cannot write to standard output");
  } catch (const std::exception& error) {
    farheap::log_line("%s", error.what());
  }
  return kFailureStatus;
}

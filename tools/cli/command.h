// What a subcommand of `farheap` takes and does. The one description yields its parsing, its --help, its
// man page and its completion. To add one: write its file, and list it in commands.h and commands.cpp.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/base/status.h"

namespace farheap::cli {

inline constexpr int kFailureStatus = 1;
inline constexpr int kUsageStatus = 2;

struct Option {
  std::string name;        // "listen", for --listen.
  std::string value_name;  // "URL". Empty for a bare flag. FILE and DIRECTORY are completed as such.
  std::string help;
  bool required = false;
  bool repeats = false;
  // If not empty, the value is optional: `--name` alone means this one, and another is given by
  // `--name=VALUE`.
  std::string bare_value;
};

struct Operand {
  std::string name;  // "PID"
  std::string help;
  bool required = true;
  // The last operand may be a command line: from its first word on, nothing is read as an option.
  bool is_command_line = false;
};

// What the user gave, by the name of the option or operand. A bare flag has the value "1".
class Arguments {
 public:
  void add(const std::string& name, std::string value) { values_[name].push_back(std::move(value)); }

  bool has(const std::string& name) const { return values_.contains(name); }
  std::string value(const std::string& name, const std::string& otherwise = "") const {
    return has(name) ? values_.at(name).back() : otherwise;
  }
  std::vector<std::string> values(const std::string& name) const {
    return has(name) ? values_.at(name) : std::vector<std::string>{};
  }

 private:
  std::map<std::string, std::vector<std::string>> values_;
};

struct Command {  // NOLINT(misc-no-recursion): copying a command copies its subcommands.
  std::string name;
  std::string summary;      // One short line, with a capital and no full stop.
  std::string description;  // Paragraphs, with a newline between them.
  std::vector<Option> options;
  std::vector<Operand> operands;
  std::vector<std::string> examples;  // Whole command lines.
  // Gives the exit status. A failure is printed as one line, and gives `failure_status`.
  Result<int> (*run)(const Arguments& arguments) = nullptr;
  std::vector<Command> subcommands;  // In place of `run`.
  int failure_status = kFailureStatus;
  int usage_status = kUsageStatus;
  bool hidden = false;  // For farheap's own use: left out of help, man pages and completion.
};

}  // namespace farheap::cli

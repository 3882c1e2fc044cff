#include "tools/cli/help.h"

#include <algorithm>

#include "core/settings/text.h"

namespace farheap::cli {
namespace {

constexpr std::size_t kColumns = 80;

struct Entry {
  std::string term;
  std::string meaning;
};

std::string section(const std::string& title, const std::vector<Entry>& entries) {
  if (entries.empty()) return "";
  std::size_t indent = 0;
  for (const Entry& entry : entries) indent = std::max(indent, entry.term.size() + 4);
  std::string text = "\n" + title + ":\n";
  for (const Entry& entry : entries) {
    text += format_text("  %-*s", static_cast<int>(indent - 2), entry.term.c_str());
    text += wrap(entry.meaning, indent);
  }
  return text;
}

}  // namespace

std::string synopsis_of(const Option& option) {
  if (!option.bare_value.empty())
    return "--" + option.name + "[=" + (option.value_name.empty() ? "VALUE" : option.value_name) + "]";
  return "--" + option.name + (option.value_name.empty() ? "" : " " + option.value_name);
}

std::string wrap(std::string_view paragraph, std::size_t indent) {
  std::string text;
  std::size_t column = indent;
  for (const std::string_view word : split(paragraph, ' ')) {
    if (column > indent) {
      const bool fits = column + 1 + word.size() < kColumns;
      text += fits ? " " : "\n" + std::string(indent, ' ');
      column = fits ? column + 1 : indent;
    }
    text += word;
    column += word.size();
  }
  return text + '\n';
}

std::string usage_of(const Command& command, const std::string& path) {
  if (!command.subcommands.empty()) return path + " COMMAND ...";
  std::string usage = path;
  for (const Option& option : command.options) {
    if (option.required) usage += " " + synopsis_of(option) + (option.repeats ? "..." : "");
  }
  if (!std::ranges::all_of(command.options, &Option::required)) usage += " [OPTIONS]";
  for (const Operand& operand : command.operands) {
    const std::string name = operand.is_command_line ? "-- " + operand.name + "..." : operand.name;
    usage += operand.required ? " " + name : " [" + name + "]";
  }
  return usage;
}

std::string help_of(const Command& command, const std::string& path) {
  std::string text = "Usage: " + usage_of(command, path) + "\n\n" + wrap(command.summary + ".", 0);
  for (const std::string_view paragraph : split(command.description, '\n')) text += "\n" + wrap(paragraph, 0);

  std::vector<Entry> subcommands;
  for (const Command& subcommand : command.subcommands) {
    if (!subcommand.hidden) subcommands.push_back({subcommand.name, subcommand.summary});
  }
  std::vector<Entry> operands;
  operands.reserve(command.operands.size());
  for (const Operand& operand : command.operands) operands.push_back({operand.name, operand.help});
  std::vector<Entry> options;
  options.reserve(command.options.size());
  for (const Option& option : command.options) options.push_back({synopsis_of(option), option.help});
  text += section("Commands", subcommands) + section("Operands", operands) + section("Options", options);

  if (!command.examples.empty()) text += "\nExamples:\n";
  for (const std::string& example : command.examples) text += "  " + example + "\n";
  if (!subcommands.empty()) text += "\n`" + path + " COMMAND --help` describes a command.\n";
  return text;
}

}  // namespace farheap::cli

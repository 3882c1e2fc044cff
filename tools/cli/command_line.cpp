// The only file that includes CLI11, which is slow to compile.
#include "tools/cli/command_line.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "core/settings/spelling.h"
#include "core/settings/text.h"

namespace farheap::cli {
namespace {

Status unknown_option(const Command& command, const std::string& word) {
  const std::string name = word.substr(0, word.find('='));
  std::string message = "unknown option " + in_quotes(name);
  const auto meant = std::ranges::find_if(
      command.options, [&](const Option& option) { return is_near_miss(name, option.name); });
  if (meant != command.options.end()) message += " (did you mean --" + meant->name + "?)";
  return {Error::kInvalid, message};
}

// Where the command line that we are to pass on begins. CLI11 must not see it, since it gives words such
// as "[a,b]" and "++" a meaning.
std::size_t start_of_command_line(const Command& command, std::span<const std::string> words) {
  if (command.operands.empty() || !command.operands.back().is_command_line) return words.size();
  for (std::size_t index = 0; index < words.size(); ++index) {
    if (words[index] == "--" || !words[index].starts_with('-')) return index;
    const auto takes_next_word = [&](const Option& option) {
      return words[index] == "--" + option.name && !option.value_name.empty();
    };
    if (std::ranges::any_of(command.options, takes_next_word)) ++index;
  }
  return words.size();
}

void describe_to(CLI::App& parser, const Command& command) {
  parser.allow_extras();
  for (const Option& option : command.options) {
    if (option.value_name.empty()) {
      parser.add_flag("--" + option.name);
    } else {
      parser.add_option("--" + option.name)->type_name(option.value_name)->take_all();
    }
  }
}

Status take_options(const CLI::App& parser, const Command& command, Arguments& arguments) {
  for (const Option& option : command.options) {
    const std::vector<std::string>& values = parser.get_option("--" + option.name)->results();
    if (option.required && values.empty()) {
      return {Error::kInvalid, "--" + option.name + " " + option.value_name + " is missing"};
    }
    if (!option.repeats && !option.value_name.empty() && values.size() > 1) {
      return {Error::kInvalid, "--" + option.name + " is given more than once"};
    }
    for (const std::string& value : values) {
      if (option.value_name.empty() && value != "true") {
        return {Error::kInvalid, "--" + option.name + " takes no value"};
      }
      arguments.add(option.name, option.value_name.empty() ? "1" : value);
    }
  }
  return {};
}

Status take_operands(const Command& command, std::span<const std::string> words, Arguments& arguments) {
  for (const Operand& operand : command.operands) {
    if (words.empty() && operand.required) return {Error::kInvalid, operand.name + " is missing"};
    const std::size_t count = operand.is_command_line ? words.size() : std::min<std::size_t>(words.size(), 1);
    for (const std::string& word : words.first(count)) arguments.add(operand.name, word);
    words = words.subspan(count);
  }
  return words.empty() ? Status{} : Status{Error::kInvalid, "unexpected " + in_quotes(words.front())};
}

}  // namespace

Result<Arguments> parse_command_line(const Command& command, std::span<const std::string> words) {
  const std::span<const std::string> ours = words.first(start_of_command_line(command, words));
  Arguments arguments;
  CLI::App parser;
  describe_to(parser, command);
  try {
    parser.parse(std::vector<std::string>(ours.rbegin(), ours.rend()));
  } catch (const CLI::CallForHelp&) {
    arguments.add(kHelpOption, "1");
    return arguments;
  } catch (const CLI::ParseError& error) {
    return Status{Error::kInvalid, error.what()};
  }

  std::vector<std::string> operands = parser.remaining();
  for (const std::string& word : operands) {
    if (word == "--") break;
    if (word.size() > 1 && word.starts_with('-')) return unknown_option(command, word);
  }
  for (const std::string& word : words.subspan(ours.size())) operands.push_back(word);
  if (const auto mark = std::ranges::find(operands, "--");
      mark != operands.end() && (ours.size() == words.size() || mark == operands.begin())) {
    operands.erase(mark);
  }
  if (Status status = take_options(parser, command, arguments); !status.ok()) return status;
  if (Status status = take_operands(command, operands, arguments); !status.ok()) return status;
  return arguments;
}

}  // namespace farheap::cli

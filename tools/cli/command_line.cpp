#include "tools/cli/command_line.h"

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

// The words, sorted but not yet checked against the command's rules.
struct SortedWords {
  Arguments options;  // With an empty value where none was given.
  std::vector<std::string> operands;
  std::vector<std::string> unknown_options;
  bool wants_help = false;
};

bool needs_value(const Option& option) { return !option.value_name.empty() && option.bare_value.empty(); }

Status value_is_missing(const Option& option) {
  return {Error::kInvalid, "--" + option.name + ": 1 required " + option.value_name + " missing"};
}

// Takes the option at the front of `words`, with its value.
Status sort_option(const Command& command, std::span<const std::string>& words, SortedWords& sorted) {
  const std::string& word = words.front();
  words = words.subspan(1);
  const std::string name = word.substr(0, word.find('='));
  const auto option =
      std::ranges::find_if(command.options, [&](const Option& each) { return name == "--" + each.name; });
  if (name == "--help" || word == "-h") {
    sorted.wants_help = true;
  } else if (option == command.options.end()) {
    sorted.unknown_options.push_back(word);
  } else if (word != name) {
    const std::string value = word.substr(name.size() + 1);
    if (value.empty() && !option->value_name.empty()) return value_is_missing(*option);
    sorted.options.add(option->name, value);
  } else if (needs_value(*option)) {
    if (words.empty()) return value_is_missing(*option);
    sorted.options.add(option->name, words.front());
    words = words.subspan(1);
  } else {
    sorted.options.add(option->name, option->bare_value);
  }
  return {};
}

Result<SortedWords> sort_words(const Command& command, std::span<const std::string> words) {
  const bool takes_command_line = !command.operands.empty() && command.operands.back().is_command_line;
  SortedWords sorted;
  while (!words.empty()) {
    const std::string& word = words.front();
    if (word == "--") {
      words = words.subspan(1);
      break;
    }
    if (word.size() > 1 && word.starts_with('-')) {
      if (Status status = sort_option(command, words, sorted); !status.ok()) return status;
    } else if (takes_command_line) {
      break;
    } else {
      sorted.operands.push_back(word);
      words = words.subspan(1);
    }
  }
  sorted.operands.insert(sorted.operands.end(), words.begin(), words.end());
  return sorted;
}

Status take_options(const Command& command, const Arguments& given, Arguments& arguments) {
  for (const Option& option : command.options) {
    const std::vector<std::string> values = given.values(option.name);
    if (option.required && values.empty()) {
      return {Error::kInvalid, "--" + option.name + " " + option.value_name + " is missing"};
    }
    if (!option.repeats && needs_value(option) && values.size() > 1) {
      return {Error::kInvalid, "--" + option.name + " is given more than once"};
    }
    const bool is_flag = option.value_name.empty() && option.bare_value.empty();
    for (const std::string& value : values) {
      if (is_flag && !value.empty() && value != "true") {
        return {Error::kInvalid, "--" + option.name + " takes no value"};
      }
      arguments.add(option.name, is_flag ? "1" : value);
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
  const Result<SortedWords> sorted = sort_words(command, words);
  if (!sorted.ok()) return sorted.status();
  Arguments arguments;
  if (sorted->wants_help) {
    arguments.add(kHelpOption, "1");
    return arguments;
  }
  if (!sorted->unknown_options.empty()) return unknown_option(command, sorted->unknown_options.front());
  if (Status status = take_options(command, sorted->options, arguments); !status.ok()) return status;
  if (Status status = take_operands(command, sorted->operands, arguments); !status.ok()) return status;
  return arguments;
}

}  // namespace farheap::cli

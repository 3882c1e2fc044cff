#include <algorithm>

#include "core/settings/table.h"
#include "core/settings/text.h"
#include "tools/cli/help.h"
#include "tools/manual/manual.h"

namespace farheap::manual {
namespace {

// One line of text that roff takes literally, with what is between backquotes in bold.
std::string roff(std::string_view text) {
  std::string line = text.starts_with('.') ? "\\&" : "";
  bool bold = false;
  for (const char c : text) {
    switch (c) {
      case '\\': line += "\\e"; break;
      case '-': line += "\\-"; break;
      case '\'': line += "\\(aq"; break;
      case '`': line += (bold = !bold) ? "\\fB" : "\\fR"; break;
      default: line += c;
    }
  }
  return line + "\n";
}

std::string entry(std::string_view term, std::string_view meaning) {
  return ".TP\n" + roff("`" + std::string(term) + "`") + roff(std::string(meaning) + ".");
}

std::string section(const char* title, const std::string& body) {
  return body.empty() ? "" : format_text(".SH %s\n", title) + body;
}

std::string paragraphs(const std::string& description) {
  std::string text;
  for (const std::string_view paragraph : split(description, '\n')) {
    text += (text.empty() ? "" : ".PP\n") + roff(paragraph);
  }
  return text;
}

std::string parameters(const cli::Command& command) {
  std::string text;
  for (const cli::Operand& operand : command.operands) text += entry(operand.name, operand.help);
  for (const cli::Option& option : command.options) text += entry(cli::synopsis_of(option), option.help);
  return text;
}

std::string environment() {
  std::string text =
      roff("A program can also be started with `LD_PRELOAD=libfarheap.so` and these variables.");
  for (const SettingInfo& setting : all_settings()) {
    text += entry(setting.variable,
                  std::string(setting.meaning) + ". Default: " + std::string(setting.by_default));
  }
  return text;
}

std::string overview(const cli::Command& root) {
  std::string commands;
  for (const cli::Command& command : root.subcommands) {
    if (!command.hidden) commands += entry(root.name + "-" + command.name + "(1)", command.summary);
  }
  return section("COMMANDS", commands) + section("ENVIRONMENT", environment());
}

}  // namespace

std::string page_name(const Topic& topic) {
  std::string name = topic.path;
  std::ranges::replace(name, ' ', '-');
  return name;
}

std::string man_page(const Topic& topic, const cli::Command& root) {
  const cli::Command& command = *topic.command;
  const bool is_root = &command == &root;
  std::string synopsis;
  std::string subcommands;
  std::string examples;
  for (const Topic& part : is_root ? std::vector{topic} : topics_of(command, topic.path)) {
    if (is_root || part.command->run != nullptr) {
      synopsis +=
          (synopsis.empty() ? "" : ".br\n") + roff(cli::usage_of(*part.command, "`" + part.path + "`"));
    }
    for (const std::string& example : part.command->examples) examples += roff(example);
    if (part.command == &command) continue;
    subcommands += ".SS " + roff(part.path) +
                   paragraphs(part.command->summary + ".\n" + part.command->description) +
                   parameters(*part.command);
  }
  std::string summary = command.summary;
  summary.front() = lower(summary.front());
  return ".TH " + page_name(topic) + " 1 \"\" \"farheap " FARHEAP_VERSION "\"\n.nh\n.ad l\n" +
         section("NAME", roff(page_name(topic) + " - " + summary)) + section("SYNOPSIS", synopsis) +
         section("DESCRIPTION", paragraphs(command.description)) + section("OPTIONS", parameters(command)) +
         (is_root ? overview(root) : section("COMMANDS", subcommands)) +
         section("EXAMPLES", examples.empty() ? "" : ".EX\n" + examples + ".EE\n") +
         section("SEE ALSO", is_root ? "" : roff("`farheap`(1)"));
}

}  // namespace farheap::manual

#include "core/settings/table.h"
#include "core/settings/text.h"
#include "core/stats/snapshot.h"
#include "tools/cli/help.h"
#include "tools/cli/monitor/nodes.h"
#include "tools/manual/manual.h"

namespace farheap::manual {
namespace {

constexpr std::string_view kBegin = "<!-- generated: ";
constexpr std::string_view kEnd = "<!-- end -->";

std::string code(std::string_view text) { return "`" + std::string(text) + "`"; }

std::string row(std::initializer_list<std::string_view> cells) {
  std::string line = "|";
  for (const std::string_view cell : cells) {
    line += ' ';
    for (const char c : cell) line += c == '|' ? "\\|" : std::string(1, c);
    line += " |";
  }
  return line + "\n";
}

std::string settings_table() {
  std::string text = row({"Variable", "Flag of `farheap run`", "Meaning", "Default"}) + "|---|---|---|---|\n";
  for (const SettingInfo& setting : all_settings()) {
    const cli::Option flag{.name = setting.flag(),
                           .value_name = std::string(setting.value_name),
                           .bare_value = std::string(setting.bare_value)};
    text += row({code(setting.variable), code(cli::synopsis_of(flag)), setting.meaning, setting.by_default});
  }
  return text;
}

template <typename Field>
std::string fields_table(std::span<const Field> fields) {
  std::string text = row({"Field", "Meaning"}) + "|---|---|\n";
  for (const Field& field : fields) text += row({code(field.name), field.meaning});
  return text;
}

std::string command_section(const Topic& topic) {
  const cli::Command& command = *topic.command;
  std::string text = "\n### " + topic.path + "\n\n" + code(cli::usage_of(command, topic.path)) + "\n";
  const std::string description = command.summary + ". " + command.description;
  for (const std::string_view paragraph : split(description, '\n')) text += "\n" + cli::wrap(paragraph, 0);

  std::string rows;
  for (const cli::Operand& operand : command.operands) rows += row({code(operand.name), operand.help});
  for (const cli::Option& option : command.options)
    rows += row({code(cli::synopsis_of(option)), option.help});
  if (!rows.empty()) text += "\n" + row({"Argument", "Meaning"}) + "|---|---|\n" + rows;

  std::string examples;
  for (const std::string& example : command.examples) examples += example + "\n";
  return examples.empty() ? text : text + "\n```sh\n" + examples + "```\n";
}

Result<std::string> generate(std::string_view name, const cli::Command& root) {
  if (name == "settings") return settings_table();
  if (name == "process-fields") return fields_table(snapshot_fields());
  if (name == "node-fields") return fields_table(cli::node_fields());
  if (name != "commands") return Status{Error::kInvalid, "nothing generates " + in_quotes(name)};
  std::string text;
  for (const Topic& topic : topics_of(root, root.name)) {
    if (topic.command != &root) text += command_section(topic);
  }
  return text;
}

}  // namespace

Result<std::string> refresh_markdown(const std::string& page, const cli::Command& root) {
  std::string refreshed;
  std::string_view rest = page;
  for (std::size_t begin = 0; (begin = rest.find(kBegin)) != std::string_view::npos;) {
    const std::size_t end = rest.find(kEnd, begin);
    if (end == std::string_view::npos) return Status{Error::kInvalid, "a generated part has no end mark"};
    const std::string_view from_name = rest.substr(begin + kBegin.size());
    const Result<std::string> part = generate(from_name.substr(0, from_name.find(' ')), root);
    if (!part.ok()) return part.status();
    refreshed.append(rest.substr(0, rest.find('\n', begin) + 1)).append(*part).append("\n").append(kEnd);
    rest.remove_prefix(end + kEnd.size());
  }
  return refreshed.append(rest);
}

}  // namespace farheap::manual

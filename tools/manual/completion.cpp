#include "tools/manual/manual.h"

namespace farheap::manual {
namespace {

constexpr const char* kBeforeTable =
    R"bash(# Completion for farheap(1), generated from the command's own description.

# Sets `commands`, `flags`, `valued` (OPTION:KIND, or OPTION=:KIND if optional) and `operands` for the command $1.
_farheap_describe() {
  case $1 in
)bash";

constexpr const char* kAfterTable = R"bash(  esac
}

_farheap_offer() {
  mapfile -t COMPREPLY < <(compgen "$@" -- "$word")
}

# Offers values of the kind $1.
_farheap_offer_value() {
  case $1 in
    FILE) compopt -o filenames 2>/dev/null; _farheap_offer -f ;;
    DIRECTORY) compopt -o filenames 2>/dev/null; _farheap_offer -d ;;
    COMMAND) compopt -o filenames 2>/dev/null; _farheap_offer -c ;;
    ROUTE) _farheap_offer -W 'auto move protect' ;;
    COPIES) _farheap_offer -W '1 2 3' ;;
    WHEN) _farheap_offer -W 'auto 1 0' ;;
    URL*) compopt -o nospace 2>/dev/null; _farheap_offer -W 'rdma:// tcp:// shm:///' ;;
    PID*) _farheap_offer -W "$("${COMP_WORDS[0]}" stat 2>/dev/null | awk '!NF { exit } $1 ~ /^[0-9]+$/ { print $1 }')" ;;
  esac
}

_farheap() {
  local word=${COMP_WORDS[COMP_CWORD]} path=farheap commands flags valued operands
  local index past wanted='' operand=0 options_ended=''
  COMPREPLY=()
  _farheap_describe "$path"
  for ((index = 1; index < COMP_CWORD; index++)); do
    past=${COMP_WORDS[index]}
    [[ ${COMP_WORDS[index + 1]} == = && " $valued" == *" $past=:"* ]] && past+==
    if [[ ${operands[0]} == COMMAND && $operand -gt 0 ]]; then
      break
    elif [[ $past == = ]]; then
      continue
    elif [[ $past == : ]]; then  # Bash splits a URL at each colon.
      ((index++))
    elif [[ $wanted ]]; then
      wanted=''
    elif [[ " $commands " == *" $past "* ]]; then
      path+=" $past"
      _farheap_describe "$path"
    elif [[ " $valued" == *" $past:"* ]]; then
      wanted=${valued#*"$past":}
      wanted=${wanted%% *}
    elif [[ $past == -- ]]; then
      options_ended=1
    elif [[ $past != -* ]]; then
      ((++operand))
    fi
  done
  [[ $word == = ]] && word=''

  if [[ ${operands[0]} == COMMAND && $operand -gt 0 ]]; then
    _farheap_offer_value FILE
  elif [[ $wanted ]]; then
    _farheap_offer_value "$wanted"
  elif [[ $word == -* && ! $options_ended ]]; then
    _farheap_offer -W "$flags"
  elif [[ $commands ]]; then
    _farheap_offer -W "$commands"
  else
    _farheap_offer_value "${operands[operand]}"
  fi
}

complete -F _farheap farheap
)bash";

std::string case_for(const Topic& topic) {
  std::string commands;
  std::string flags = "--help";
  std::string valued;
  std::string operands;
  for (const cli::Command& command : topic.command->subcommands) {
    if (!command.hidden) commands += (commands.empty() ? "" : " ") + command.name;
  }
  for (const cli::Option& option : topic.command->options) {
    flags += " --" + option.name;
    if (!option.bare_value.empty()) {
      valued += "--" + option.name + "=:" + option.value_name + " ";
    } else if (!option.value_name.empty()) {
      valued += "--" + option.name + ":" + option.value_name + " ";
    }
  }
  for (const cli::Operand& operand : topic.command->operands) operands += " '" + operand.name + "'";
  return format_text("    '%s') commands='%s' flags='%s' valued='%s' operands=(%s ) ;;\n", topic.path.c_str(),
                     commands.c_str(), flags.c_str(), valued.c_str(), operands.c_str());
}

}  // namespace

std::string bash_completion(const cli::Command& root) {
  std::string script = kBeforeTable;
  for (const Topic& topic : topics_of(root, root.name)) script += case_for(topic);
  return script + kAfterTable;
}

}  // namespace farheap::manual

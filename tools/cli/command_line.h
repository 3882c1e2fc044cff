// Matches the words after a subcommand's name against its description.
#pragma once

#include <span>
#include <string>

#include "tools/cli/command.h"

namespace farheap::cli {

// Set, alone, in the result when the user asked for --help.
inline constexpr const char* kHelpOption = "help";

Result<Arguments> parse_command_line(const Command& command, std::span<const std::string> words);

}  // namespace farheap::cli

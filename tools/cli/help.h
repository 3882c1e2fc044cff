// The text of --help.
#pragma once

#include <string>
#include <string_view>

#include "tools/cli/command.h"

namespace farheap::cli {

// `path` is how the command is reached, such as "farheap pool drain".
std::string usage_of(const Command& command, const std::string& path);
std::string help_of(const Command& command, const std::string& path);

// "--listen URL"
std::string synopsis_of(const Option& option);

// Folds a paragraph to 80 columns, for a cursor that stands at `indent`. It ends with a newline.
std::string wrap(std::string_view paragraph, std::size_t indent);

}  // namespace farheap::cli

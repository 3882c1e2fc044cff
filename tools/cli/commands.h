// The subcommands of `farheap`, each in the file of its name.
#pragma once

#include "tools/cli/command.h"

namespace farheap::cli {

// `farheap` itself, with all of those below.
Command root_command();

Command serve_command();
Command keygen_command();
Command private_node_command();

}  // namespace farheap::cli

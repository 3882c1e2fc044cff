// The subcommands of `farheap`, each in the file of its name.
#pragma once

#include "tools/cli/command.h"

namespace farheap::cli {

// `farheap` itself, with all of those below.
Command root_command();

Command doctor_command();
Command keygen_command();
Command limit_command();
Command metrics_command();
Command pool_command();
Command recall_command();
Command run_command();
Command serve_command();
Command slurm_lender_command();
Command stat_command();
Command top_command();
Command trial_command();

}  // namespace farheap::cli

#include "tools/cli/commands.h"

namespace farheap::cli {

Command root_command() {
  Command root{
      .name = "farheap",
      .summary = "Run unmodified programs on a heap larger than local memory",
      .description =
          "farheap keeps part of a program's heap on this host and the rest in the spare RAM of other "
          "machines, which it reaches over RDMA, TCP or shared memory.",
      .examples = {"farheap run --local 1G -- sort -S 4G big.txt"},
  };
  // In the order that --help lists them.
  root.subcommands.push_back(run_command());
  root.subcommands.push_back(serve_command());
  root.subcommands.push_back(stat_command());
  root.subcommands.push_back(top_command());
  root.subcommands.push_back(limit_command());
  root.subcommands.push_back(recall_command());
  root.subcommands.push_back(doctor_command());
  root.subcommands.push_back(metrics_command());
  root.subcommands.push_back(pool_command());
  root.subcommands.push_back(keygen_command());
  root.subcommands.push_back(slurm_lender_command());
  root.subcommands.push_back(trial_command());
  return root;
}

}  // namespace farheap::cli

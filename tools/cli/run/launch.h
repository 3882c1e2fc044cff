// From flags and variables to the environment in which a program runs under farheap.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/settings/settings.h"
#include "tools/cli/command.h"

namespace farheap::cli {

// The flag for a setting, such as --key-file for FARHEAP_KEY_FILE.
Option option_for(std::string_view variable);

// Puts each setting given as a flag into this process's environment, over its variable, and parses that.
Result<Settings> settings_from(const Arguments& arguments);

// The flags of a command that only watches nodes.
std::vector<Option> node_options();

// The flags that choose how this host uses RDMA, and puts those that are given into the environment.
std::vector<Option> with_rdma_options(std::vector<Option> others);
Status pass_on_rdma_flags(const Arguments& arguments);

// If the key file can be read only once, or only here, reads it, and puts the key in its place: in `settings`
// and in this process's environment, where the job's agents will find it.
Status pass_on_piped_key(Settings& settings);

// Adds the library to LD_PRELOAD in this process's environment, if it and the agent are there.
Status preload_library();

// Replaces this process. If it cannot, it says why and returns 126 or 127, as `env` does.
int execute(const std::vector<std::string>& command);

}  // namespace farheap::cli

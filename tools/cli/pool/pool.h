// What the `farheap pool` subcommands share.
#pragma once

#include "tools/cli/command.h"
#include "transport/pool/admin.h"

namespace farheap::cli {

Option pool_remote_option();
Option pool_key_option();

// Through --remote or FARHEAP_REMOTE, or else through `fallback`.
Result<PoolAdmin> connect_to_pool(const Arguments& arguments, const std::optional<NodeUrl>& fallback);

Command pool_status_command();

}  // namespace farheap::cli

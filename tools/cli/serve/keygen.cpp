// farheap keygen: writes a new key.
#include "tools/cli/commands.h"
#include "transport/security/key.h"

namespace farheap::cli {
namespace {

Result<int> keygen(const Arguments& arguments) {
  const Key key = Key::generate();
  if (Status status = key.write_file(arguments.value("FILE")); !status.ok()) return status;
  return 0;
}

}  // namespace

Command keygen_command() {
  return {
      .name = "keygen",
      .summary = "Write a key for nodes and their clients to share",
      .description =
          "Writes a new random key to FILE, which only its owner may read. An existing file is never "
          "replaced.\n"
          "Copy the file to each node and each client host. Nodes and clients prove the key to each other "
          "when they connect; the key itself never crosses the network.",
      .operands = {{.name = "FILE", .help = "The file to create"}},
      .examples = {"farheap keygen farheap.key"},
      .run = keygen,
  };
}

}  // namespace farheap::cli

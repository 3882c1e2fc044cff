// Writes the man pages and the completion for the build, and keeps the manual's generated parts current.
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <iterator>

#include "tools/cli/commands.h"
#include "tools/manual/manual.h"

namespace farheap::manual {
namespace {

Status write(const std::string& path, const std::string& text) {
  std::ofstream file{path};
  return (file << text).flush() ? Status{} : Status{Error::kSystem, "cannot write " + path};
}

Status write_man_pages(const std::string& directory, const cli::Command& root) {
  mkdir(directory.c_str(), 0755);
  for (const Topic& topic : topics_of(root, root.name)) {
    if (std::ranges::count(topic.path, ' ') > 1) continue;
    Status status = write(directory + "/" + page_name(topic) + ".1", man_page(topic, root));
    if (!status.ok()) return status;
  }
  return {};
}

Status act(const std::string& action, const std::string& path, const cli::Command& root) {
  if (action == "man") return write_man_pages(path, root);
  if (action == "completion") return write(path, bash_completion(root));

  std::ifstream file{path};
  if (!file) return {Error::kNotFound, "cannot read " + path};
  const std::string page{std::istreambuf_iterator<char>{file}, {}};
  const Result<std::string> refreshed = refresh_markdown(page, root);
  if (!refreshed.ok() || *refreshed == page) return refreshed.status();
  if (action == "update") return write(path, *refreshed);
  return {Error::kInvalid, path + " is out of date; run `ninja -C build update-manual`"};
}

}  // namespace

std::vector<Topic> topics_of(const cli::Command& command, const std::string& path) {
  std::vector<Topic> topics = {{path, &command}};
  for (const cli::Command& subcommand : command.subcommands) {
    if (subcommand.hidden) continue;
    std::ranges::copy(topics_of(subcommand, path + " " + subcommand.name), std::back_inserter(topics));
  }
  return topics;
}

}  // namespace farheap::manual

int main(int argc, char** argv) {
  if (argc < 3) {
    std::fputs("usage: farheap-manual man DIRECTORY | completion FILE | check PAGE... | update PAGE...\n",
               stderr);
    return farheap::cli::kUsageStatus;
  }
  const farheap::cli::Command root = farheap::cli::root_command();
  for (int index = 2; index < argc; ++index) {
    if (const farheap::Status status = farheap::manual::act(argv[1], argv[index], root); !status.ok()) {
      std::fprintf(stderr, "farheap-manual: %s\n", status.message().c_str());
      return farheap::cli::kFailureStatus;
    }
  }
  return 0;
}

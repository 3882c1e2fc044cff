// Turns the commands' own descriptions, and the tables of settings and statistics, into documentation.
#pragma once

#include <string>
#include <vector>

#include "tools/cli/command.h"

namespace farheap::manual {

struct Topic {
  std::string path;  // "farheap pool drain"
  const cli::Command* command;
};

// `command` and all that users can see below it, each before its own subcommands.
std::vector<Topic> topics_of(const cli::Command& command, const std::string& path);

// "farheap-run", for the page that also covers that command's own subcommands.
std::string page_name(const Topic& topic);
std::string man_page(const Topic& topic, const cli::Command& root);

std::string bash_completion(const cli::Command& root);

// `page` with what lies between each "<!-- generated: NAME -->" and "<!-- end -->" written anew.
Result<std::string> refresh_markdown(const std::string& page, const cli::Command& root);

}  // namespace farheap::manual

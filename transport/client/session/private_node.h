// Starts the private node from inside a program that must not notice. Any thread whose signals are blocked
// or harmless; it forks nothing, so it copies no page tables and runs no fork handlers.
#pragma once

#include <string>

#include "transport/os/descriptor.h"

namespace farheap {

// The hidden subcommand that runs it. It serves its standard input.
inline constexpr const char* kPrivateNodeCommand = "private-node";

// Returns this end of a socket pair. The node has a session and a process group of its own, none of the
// program's descriptors or environment, and is not a child that the program can wait for or hears of.
Result<Descriptor> launch_private_node(const std::string& command_path);

}  // namespace farheap

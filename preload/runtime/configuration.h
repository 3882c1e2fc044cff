// What a process learns about itself once, before `main`.
#pragma once

#include <string>

#include "core/settings/settings.h"

namespace farheap {

struct Configuration {
  Settings settings;
  std::string command;          // The program's name.
  std::string library_path;     // Absolute.
  bool paged = false;           // Not ruled out by FARHEAP_ONLY, FARHEAP_EXCEPT or a bad setting.
  bool foreign_malloc = false;  // The program defines `malloc` itself, so ours is not used.
};

// Stops a job's first process with status 125 if it could not page. Never freed.
const Configuration& read_configuration();

// The `farheap` command that was installed or built with this library.
std::string find_farheap_command(const Configuration& configuration);

}  // namespace farheap

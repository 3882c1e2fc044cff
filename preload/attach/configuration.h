// What a process learns about itself once, before `main`.
#pragma once

#include <string>
#include <vector>

#include "core/settings/settings.h"
#include "preload/helper/helper.h"
#include "transport/host/memory_cap.h"

namespace farheap {

struct Configuration {
  Settings settings;
  MemoryCap cap;
  std::string command;
  std::string library_path;  // Absolute.
  // As the process got them, since programs clear their environment and write titles over it: every FARHEAP_
  // variable, then the few others that the agent needs.
  std::vector<const char*> variables;
  std::size_t own_variables = 0;
  bool paged = false;  // Not ruled out by FARHEAP_ONLY, FARHEAP_EXCEPT, a sanitizer or a bad setting.
};

// By FARHEAP_ONLY or FARHEAP_EXCEPT. It changes nothing, so it may be asked inside any call to `malloc`.
bool is_ruled_out_by_name();

// Stops a job's first process with status 125 if it could not page. Never freed.
const Configuration& read_configuration();

// Says where the job's agent is, or how to start it.
void give_directions(const Configuration& configuration, helper::Directions& directions);

}  // namespace farheap

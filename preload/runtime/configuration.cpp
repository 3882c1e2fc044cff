#include "preload/runtime/configuration.h"

#include <dlfcn.h>
#include <unistd.h>

#include <climits>
#include <cstring>

#include "core/settings/parse.h"
#include "preload/guest/messages.h"
#include "preload/guest/raw.h"
#include "preload/kernel/process_memory.h"
#include "preload/observe/job.h"
#include "transport/host/memory_limit.h"
#include "transport/os/library.h"

namespace farheap {
namespace {

// Not by getenv and setenv, which some programs define themselves.
std::size_t find_variable(std::string_view name) {
  std::size_t index = 0;
  for (; environ[index] != nullptr; ++index) {
    const std::string_view entry = environ[index];
    if (entry.starts_with(name) && entry.substr(name.size()).starts_with('=')) break;
  }
  return index;
}

void set_variable(std::string_view name, std::string_view value) {
  const std::size_t index = find_variable(name);
  if (environ[index] == nullptr) {
    char** longer = new char* [index + 2] {};
    std::copy_n(environ, index, longer);
    environ = longer;
  }
  environ[index] = (new std::string{std::string{name} + "=" + std::string{value}})->data();
}

std::string own_path() {
  Dl_info info{};
  if (dladdr(reinterpret_cast<void*>(&own_path), &info) == 0) return {};
  if (info.dli_fname[0] == '/') return info.dli_fname;
  std::array<char, PATH_MAX> directory{};
  raw::call(SYS_getcwd, directory.data(), directory.size());
  return std::string{directory.data()} + "/" + info.dli_fname;
}

Status check_ability(const Settings& settings) {
  const Result<Userfaultfd> faults = Userfaultfd::open(-1);
  if (!faults.ok()) return faults.status();
  if (!settings.key_file.empty() && ::access(settings.key_file.c_str(), R_OK) != 0) {
    return {Error::kInvalid, "cannot read FARHEAP_KEY_FILE " + settings.key_file +
                                 "; give the path of a file made by `farheap keygen`"};
  }
  return ProcessMemory::check_route(*faults, settings.eviction);
}

[[noreturn]] void refuse(const Status& status) {
  log_line("%s", status.message().c_str());
  raw::call(SYS_exit_group, kOwnFailureStatus);
  __builtin_unreachable();
}

}  // namespace

const Configuration& read_configuration() {
  static constinit std::array<char*, 1> no_variables{};
  if (environ == nullptr) environ = no_variables.data();
  auto& configuration = *new Configuration;
  messages::configure("");
  const bool first_of_job = environ[find_variable(kJobVariable)] == nullptr;
  Result<Settings> parsed = parse_settings(environ, host_memory_bytes);
  if (!parsed.ok()) {
    if (first_of_job) refuse(parsed.status());
    log_line("%s runs unpaged: %s", program_invocation_short_name, parsed.status().message().c_str());
    return configuration;
  }
  Settings& settings = configuration.settings = std::move(*parsed);
  anchor_paths(settings);
  if (first_of_job) {
    if (const Status status = check_ability(settings); !status.ok()) refuse(status);
    settings.job_id = new_job_id();
    set_variable(kJobVariable, settings.job_id);
  }
  messages::configure(settings.log_file.c_str());
  configuration.command = program_invocation_short_name;
  configuration.library_path = own_path();
  configuration.paged = pages_program(settings, program_invocation_name);
  configuration.foreign_malloc = Library::has_rival_malloc(reinterpret_cast<void*>(&own_path));
  return configuration;
}

std::string find_farheap_command(const Configuration& configuration) {
  std::array<char, PATH_MAX> resolved{};
  const std::string& path = configuration.library_path;
  const std::string library = ::realpath(path.c_str(), resolved.data()) != nullptr ? resolved.data() : path;
  const std::string directory = library.substr(0, library.rfind('/'));
  // Installed, installed in a folder for the architecture, and in a build tree.
  for (const char* relative : {"/../bin/farheap", "/../../bin/farheap", "/../tools/farheap"}) {
    if (std::string command = directory + relative; ::access(command.c_str(), X_OK) == 0) return command;
  }
  return directory + "/../bin/farheap";
}

}  // namespace farheap

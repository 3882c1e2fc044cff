#include "preload/attach/configuration.h"

#include <dlfcn.h>
#include <fcntl.h>

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "core/settings/parse.h"
#include "core/settings/table.h"
#include "preload/attach/environment.h"
#include "preload/attach/own_objects.h"
#include "preload/base/raw.h"
#include "preload/protocol/uffd.h"
#include "transport/host/job_id.h"
#include "transport/host/userfaultfd_access.h"

namespace farheap {
namespace {

// What libraries of the agent's look for.
constexpr std::array<std::string_view, 9> kAgentsVariables = {
    "TMPDIR=", "LD_LIBRARY_PATH=", "RDMAV_",         "IBV_",         "MLX",
    "RXE_",    "ASAN_OPTIONS=",    "UBSAN_OPTIONS=", "TSAN_OPTIONS="};

constinit const char* log_path = "";

void write_line(std::string_view line) {
  const long log = *log_path == '\0'
                       ? -1
                       : raw::call(SYS_openat, AT_FDCWD, log_path,
                                   O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666);
  raw::call(SYS_write, log >= 0 ? log : STDERR_FILENO, line.data(), line.size());
  if (log >= 0) raw::call(SYS_close, log);
}

// As the kernel ends a process whose page it cannot read. No handler may turn that into a zero page.
void die_by_sigbus() {
  const std::array<std::uint64_t, 4> default_action{};
  const std::uint64_t sigbus = std::uint64_t{1} << (SIGBUS - 1);
  raw::call(SYS_rt_sigaction, SIGBUS, &default_action, nullptr, sizeof sigbus);
  raw::call(SYS_rt_sigprocmask, SIG_UNBLOCK, &sigbus, nullptr, sizeof sigbus);
  raw::call(SYS_tgkill, raw::process_id(), raw::thread_id(), SIGBUS);
  raw::call(SYS_exit_group, 128 + SIGBUS);  // The first process of a namespace ignores the signal.
}

std::string absolute(const std::string& path) {
  if (path.starts_with('/')) return path;
  std::array<char, PATH_MAX> directory{};
  raw::call(SYS_getcwd, directory.data(), directory.size());
  return std::string{directory.data()} + "/" + path;
}

// So that they name the same files after a chdir, here and in descendants.
void anchor_paths(Settings& settings) {
  for (const SettingInfo& setting : all_settings()) {
    if (setting.path == nullptr) continue;
    std::string& path = settings.*setting.path;
    if (!path.empty() && !path.starts_with('/')) environment::set(setting.variable, path = absolute(path));
  }
}

Status check_ability(const Settings& settings) {
  const Result<int> faults = open_userfaultfd(-1);
  if (!faults.ok()) return faults.status();
  uffdio_api api{.api = UFFD_API};
  raw::call(SYS_ioctl, *faults, UFFDIO_API, &api);
  raw::call(SYS_close, *faults);
  if (!settings.key_file.empty() && raw::access(settings.key_file.c_str(), R_OK) != 0) {
    return {Error::kInvalid, "cannot read FARHEAP_KEY_FILE " + settings.key_file +
                                 "; give the path of a file made by `farheap keygen`"};
  }
  if (settings.eviction == EvictionRoute::kMove && (api.features & uffd::kMoveFeature) == 0)
    return {Error::kUnsupported, "FARHEAP_EVICTION=move needs Linux 6.8 or later; unset it"};
  if ((api.features & UFFD_FEATURE_PAGEFAULT_FLAG_WP) == 0)
    return {Error::kUnsupported,
            format_text("this kernel's userfaultfd cannot write-protect; use Linux %s or later",
                        processor::kOldestLinux)};
  return {};
}

[[noreturn]] void refuse(const Status& status) {
  log_line("%s", status.message().c_str());
  raw::call(SYS_exit_group, kOwnFailureStatus);
  __builtin_unreachable();
}

void keep_variables(Configuration& configuration) {
  const auto keep_those = [&](std::string_view prefix) {
    for (char** entry = environ; *entry != nullptr; ++entry) {
      if (std::string_view{*entry}.starts_with(prefix))
        configuration.variables.push_back((new std::string{*entry})->c_str());
    }
  };
  keep_those(kVariablePrefix);
  configuration.own_variables = configuration.variables.size();
  std::ranges::for_each(kAgentsVariables, keep_those);
  configuration.variables.push_back(nullptr);
}

// Installed, and in a build tree.
const char* find_agent(const Configuration& configuration) {
  std::array<char, PATH_MAX> resolved{};
  const std::string& path = configuration.library_path;
  const long file = raw::call(SYS_openat, AT_FDCWD, path.c_str(), O_PATH | O_CLOEXEC);
  raw::read_link(format_text("/proc/thread-self/fd/%ld", file).c_str(), resolved.data(), resolved.size() - 1);
  raw::call(SYS_close, file);
  const std::string library = resolved[0] == '/' ? resolved.data() : path;
  const std::string directory = library.substr(0, library.rfind('/'));
  const bool is_built = raw::access((directory + "/" + kAgentName).c_str(), X_OK) == 0;
  return (new std::string{directory + (is_built ? "/" : "/farheap/") + kAgentName})->c_str();
}

// Processes share an agent if they are of one job and agree on all that the agent does for the whole of it.
std::uint64_t hash_of_job(const Configuration& configuration) {
  constexpr std::array<std::string_view, 6> kEachProcess = {
      "FARHEAP_LOCAL=",  "FARHEAP_ONLY=", "FARHEAP_EXCEPT=",
      "FARHEAP_REPORT=", "FARHEAP_LOG=",  "FARHEAP_EVICTION="};
  struct stat ids{};
  raw::stat("/proc/self/ns/pid", &ids);
  const std::hash<std::string_view> hash;
  std::uint64_t sum =
      hash(format_text("%lu %lu %s", ids.st_ino, configuration.cap.identity(), FARHEAP_VERSION));
  for (const std::string_view variable :
       std::span{configuration.variables}.first(configuration.own_variables)) {
    if (std::ranges::none_of(kEachProcess, [&](std::string_view name) { return variable.starts_with(name); }))
      sum += hash(variable);
  }
  return sum;
}

}  // namespace

bool is_ruled_out_by_name() {
  std::array<const char*, 3> variables{};
  std::size_t count = 0;
  for (const std::string_view name : {"FARHEAP_ONLY", "FARHEAP_EXCEPT"}) {
    if (const char* const value = environment::find(environ, name))
      variables[count++] = value - name.size() - 1;
  }
  if (count == 0) return false;
  const Result<Settings> settings = parse_settings(variables.data(), kMaxSizeBytes);
  return settings.ok() && !pages_program(*settings, program_invocation_name);
}

const Configuration& read_configuration() {
  static constinit std::array<char*, 1> no_variables{};
  if (environ == nullptr) environ = no_variables.data();
  set_log_sink({.write = write_line, .end_process = die_by_sigbus});
  auto& configuration = *new Configuration{.cap = tightest_cap(), .command = program_invocation_short_name};
  const bool first_of_job = environment::find(environ, kJobVariable) == nullptr;
  Result<Settings> parsed = parse_settings(environ, configuration.cap.bytes());
  if (!parsed.ok() && first_of_job) refuse(parsed.status());
  if (parsed.ok()) {
    Settings& settings = configuration.settings = std::move(*parsed);
    anchor_paths(settings);
    if (first_of_job) {
      if (const Status status = check_ability(settings); !status.ok()) refuse(status);
      environment::set(kJobVariable, settings.job_id = new_job_id());
    }
    log_path = settings.log_file.c_str();
    configuration.paged = !has_sanitizer() && pages_program(settings, program_invocation_name);
  } else {
    log_line("%s runs unpaged: %s", program_invocation_short_name, parsed.status().message().c_str());
  }
  if (Dl_info info{}; dladdr(reinterpret_cast<void*>(&write_line), &info) != 0)
    configuration.library_path = absolute(info.dli_fname);
  keep_variables(configuration);
  environment::hide_what_was_added();
  return configuration;
}

void give_directions(const Configuration& configuration, helper::Directions& directions) {
  const Settings& settings = configuration.settings;
  Profile& profile = directions.introduction.profile;
  profile.local_bytes = settings.local_bytes;
  profile.route = static_cast<std::uint32_t>(settings.eviction);
  configuration.command.copy(profile.command.data(), profile.command.size() - 1);
  settings.report_file.copy(profile.report_file.data(), profile.report_file.size() - 1);
  settings.log_file.copy(profile.log_file.data(), profile.log_file.size() - 1);
  directions.agent_path = find_agent(configuration);
  directions.agent_environment = configuration.variables.data();
  // An abstract name, which goes with the last socket that has it.
  const std::string name = format_text("farheap/%ld/%s/%016lx", raw::call(SYS_geteuid),
                                       settings.job_id.c_str(), hash_of_job(configuration));
  directions.address.name.sun_family = AF_UNIX;
  directions.address.length =
      offsetof(sockaddr_un, sun_path) + 1 + name.copy(&directions.address.name.sun_path[1], name.size());
}

}  // namespace farheap

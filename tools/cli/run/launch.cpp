#include "tools/cli/run/launch.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "core/settings/parse.h"
#include "core/settings/table.h"
#include "core/settings/text.h"
#include "tools/cli/installation.h"
#include "transport/host/memory_limit.h"
#include "transport/os/system_error.h"
#include "transport/security/key.h"

namespace farheap::cli {
namespace {

constexpr int kCannotRunStatus = 126;
constexpr int kNotFoundStatus = 127;

// In a list with colons between its entries.
void put_first(const char* variable, const std::string& entry) {
  const char* const before = std::getenv(variable);
  std::string list = entry;
  if (before != nullptr && *before != '\0') {
    if ((std::string(before) + ":").starts_with(entry + ":")) return;
    list.append(":").append(before);
  }
  setenv(variable, list.c_str(), 1);
}

// Two copies of the library, from different installations, would fight over one heap.
void drop_preloaded_copies() {
  const char* const before = std::getenv("LD_PRELOAD");
  std::string kept;
  for (const std::string_view group : split(before != nullptr ? before : "", ':')) {
    for (const std::string_view entry : split(group, ' ')) {
      if (!entry.ends_with("libfarheap.so")) kept.append(kept.empty() ? "" : ":").append(entry);
    }
  }
  setenv("LD_PRELOAD", kept.c_str(), 1);
}

// A pipe gives its contents once, and an agent has none of our descriptors.
bool can_be_read_again(const std::string& path) {
  struct stat status{};
  return (stat(path.c_str(), &status) != 0 || S_ISREG(status.st_mode)) && path != "/dev/stdin" &&
         !path.starts_with("/dev/fd/") && !path.starts_with("/proc/self/");
}

Status pass_on_flags(const Arguments& arguments, std::string_view prefix) {
  for (const SettingInfo& setting : all_settings()) {
    if (!setting.variable.starts_with(prefix) || !arguments.has(setting.flag())) continue;
    std::string value = arguments.value(setting.flag());
    if (option_for(setting.variable).repeats) {
      value.clear();
      for (const std::string& more : arguments.values(setting.flag()))
        value += (value.empty() ? "" : ",") + more;
    }
    Settings checked;
    if (const Status status = setting.apply(value, host_memory_bytes, checked); !status.ok()) {
      return Status{status.error(), "--" + setting.flag() + ": " + status.message()};
    }
    setenv(std::string(setting.variable).c_str(), value.c_str(), 1);
  }
  return {};
}

}  // namespace

Option option_for(std::string_view variable) {
  const SettingInfo* const setting = find_setting(variable);
  CHECK(setting != nullptr);
  return {.name = setting->flag(),
          .value_name = std::string(setting->value_name),
          .help = std::string(setting->meaning) + " (" + std::string(variable) +
                  "; default: " + std::string(setting->by_default) + ")",
          .repeats = setting->value_name == "URLS" || setting->value_name == "NAMES",
          .bare_value = std::string(setting->bare_value)};
}

std::vector<Option> node_options() {
  Option remote = option_for("FARHEAP_REMOTE");
  remote.help = "Nodes to ask, with commas between them (FARHEAP_REMOTE)";
  return {remote, option_for("FARHEAP_KEY_FILE")};
}

std::vector<Option> with_rdma_options(std::vector<Option> others) {
  for (const SettingInfo& setting : all_settings()) {
    if (setting.variable.starts_with(kRdmaPrefix)) others.push_back(option_for(setting.variable));
  }
  return others;
}

Status pass_on_rdma_flags(const Arguments& arguments) { return pass_on_flags(arguments, kRdmaPrefix); }

Result<Settings> settings_from(const Arguments& arguments) {
  if (Status status = pass_on_flags(arguments, kVariablePrefix); !status.ok()) return status;
  return parse_settings(environ, host_memory_bytes);
}

Status pass_on_piped_key(Settings& settings) {
  if (settings.key_file.empty()) return {};
  unsetenv(kPipedKeyVariable);
  if (can_be_read_again(settings.key_file)) return {};
  const Result<Key> key = Key::read_file(settings.key_file);
  if (!key.ok()) return key.status();
  settings.piped_key = trim(key->text());
  settings.key_file.clear();
  setenv(kPipedKeyVariable, settings.piped_key.c_str(), 1);
  unsetenv("FARHEAP_KEY_FILE");
  return {};
}

Status preload_library() {
  const Result<std::string> library = library_path();
  if (!library.ok()) return library.status();
  if (const Result<std::string> agent = agent_path(); !agent.ok()) return agent.status();
  if (library->find_first_of(":;$") != std::string::npos) {
    return {Error::kInvalid,
            "cannot preload " + *library + "; move farheap to a path without ':', ';' or '$'"};
  }
  drop_preloaded_copies();
  if (std::getenv("LD_AUDIT") != nullptr) put_first("GLIBC_TUNABLES", std::string{kTunableForAudit});
  if (library->find(' ') == std::string::npos) {
    put_first("LD_PRELOAD", *library);
    return {};
  }
  // The loader splits LD_PRELOAD at spaces, but not its search path.
  const std::size_t slash = library->rfind('/');
  put_first("LD_LIBRARY_PATH", library->substr(0, slash));
  put_first("LD_PRELOAD", library->substr(slash + 1));
  return {};
}

int execute(const std::vector<std::string>& command) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  execvp(words.front(), words.data());
  const int error = errno;
  log_line("cannot run %s: %s", in_quotes(command.front()).c_str(), describe_errno(error));
  return error == ENOENT ? kNotFoundStatus : kCannotRunStatus;
}

}  // namespace farheap::cli

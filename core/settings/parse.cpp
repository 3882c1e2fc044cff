#include "core/settings/parse.h"

#include <algorithm>
#include <vector>

#include "core/settings/spelling.h"
#include "core/settings/table.h"
#include "core/settings/text.h"

namespace farheap {
namespace {

constexpr std::size_t kMaxJobIdBytes = 48;

// What follows FARHEAP, in any case and with any separators. Empty for other people's variables.
std::string_view after_our_name(std::string_view variable) {
  for (const char letter : std::string_view("farheap")) {
    if (letter == 'h' && variable.starts_with('_')) variable.remove_prefix(1);
    if (variable.empty() || lower(variable.front()) != letter) return {};
    variable.remove_prefix(1);
  }
  return variable;
}

const SettingInfo* setting_meant_by(std::string_view written) {
  const std::string_view name = after_our_name(written);
  // Kubernetes makes such a variable for every service.
  if (name.ends_with("_PORT")) return nullptr;
  for (const SettingInfo& setting : all_settings()) {
    if (is_near_miss(name, setting.variable.substr(kVariablePrefix.size()))) return &setting;
  }
  for (const SettingInfo& setting : all_settings()) {
    for (const std::string_view guess : split(setting.mistaken_for, ' ')) {
      if (name.substr(1) == guess) return &setting;
    }
  }
  return nullptr;
}

Status read_job_id(std::string_view value, Settings& settings) {
  const auto is_plain = [](char c) {
    return is_letter(c) || is_digit(c) || c == '-' || c == '_' || c == '.';
  };
  if (value.size() > kMaxJobIdBytes || !std::ranges::all_of(value, is_plain)) {
    return {Error::kInvalid, format_text("%s: %s is not a job's id; unset it, since farheap sets it itself",
                                         kJobVariable, in_quotes(value).c_str())};
  }
  settings.job_id = value;
  return {};
}

Status read_variable(std::string_view name, std::string_view value, HostMemory host_memory,
                     Settings& settings) {
  if (trim(value).empty()) return {};
  if (name == kJobVariable) return read_job_id(value, settings);
  if (name == kPipedKeyVariable) {
    settings.piped_key = value;
    return {};
  }
  if (const SettingInfo* setting = find_setting(name)) {
    const Status status = setting->apply(value, host_memory, settings);
    return status.ok() ? status : Status{status.error(), std::string(name) + ": " + status.message()};
  }
  if (const SettingInfo* meant = setting_meant_by(name)) {
    return {Error::kInvalid, in_quotes(name) + " is not a setting; did you mean " +
                                 std::string(meant->variable) + "? Rename it or unset it"};
  }
  return {};
}

std::string_view file_name_of(std::string_view path) { return path.substr(path.rfind('/') + 1); }

// "python3" also stands for python3.11, since a user cannot tell by which name a job will start it.
bool names_program(std::string_view listed, std::string_view program) {
  listed = file_name_of(listed);
  if (!program.starts_with(listed)) return false;
  const std::string_view version = program.substr(listed.size());
  return version.empty() || (version.size() > 1 && version.front() == '.' &&
                             std::ranges::all_of(version, [](char c) { return is_digit(c) || c == '.'; }));
}

}  // namespace

Result<Settings> parse_settings(const char* const* environment, HostMemory host_memory) {
  Settings settings;
  std::vector<std::string_view> seen;
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    if (lower(**environment) != 'f') continue;
    const std::string_view entry = *environment;
    const std::size_t equals = entry.find('=');
    const std::string_view name = entry.substr(0, equals);
    if (equals == std::string_view::npos || after_our_name(name).empty()) continue;
    if (std::ranges::count(seen, name) != 0) continue;  // The first counts, as it does for getenv.
    seen.push_back(name);
    if (Status status = read_variable(name, entry.substr(equals + 1), host_memory, settings); !status.ok()) {
      return status;
    }
  }
  if (settings.redundancy > 1 && settings.remote.empty()) {
    return Status{Error::kInvalid, format_text("FARHEAP_REDUNDANCY: %u copies need as many nodes; "
                                               "name them in FARHEAP_REMOTE",
                                               settings.redundancy)};
  }
  if (!settings.has_local) settings.local_bytes = std::max(host_memory.bytes(), kMinLocalBytes);
  return settings;
}

Result<RdmaSettings> parse_rdma_settings(const char* const* environment) {
  std::vector<const char*> own;
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    if (std::string_view{*environment}.starts_with(kRdmaPrefix)) own.push_back(*environment);
  }
  own.push_back(nullptr);
  const Result<Settings> settings = parse_settings(own.data(), kMaxSizeBytes);
  if (!settings.ok()) return settings.status();
  return settings->rdma;
}

bool pages_program(const Settings& settings, std::string_view program) {
  const auto names_it = [&](const std::string& listed) {
    return names_program(listed, file_name_of(program));
  };
  return (settings.only.empty() || std::ranges::any_of(settings.only, names_it)) &&
         std::ranges::none_of(settings.except, names_it);
}

}  // namespace farheap

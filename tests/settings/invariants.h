// What must hold of the settings parsers for any text at all. The fuzzer and a property test share it.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "core/settings/parse.h"
#include "core/settings/table.h"

namespace farheap {

inline void check_environment_entry(const std::string& entry) {
  constexpr std::uint64_t kHostBytes = 16 * kGiB;
  const std::array<const char*, 2> environment = {entry.c_str(), nullptr};
  const Result<Settings> settings = parse_settings(environment.data(), kHostBytes);
  if (!settings.ok()) {
    CHECK(settings.status().message().find("; ") != std::string::npos);  // A cause, and a fix.
    CHECK(settings.status().message().find('\n') == std::string::npos);
    return;
  }
  CHECK(settings->local_bytes >= kMinLocalBytes);
  CHECK(settings->local_bytes <= kMaxSizeBytes);
  CHECK(settings->timeout > Duration::zero());
  for (const NodeUrl& url : settings->remote) {
    const Result<NodeUrl> again = parse_node_url(to_string(url));
    CHECK(again.ok() && *again == url);
  }
}

// `text` as the value of every setting, and as a name.
inline void check_settings_invariants(std::string_view text) {
  for (const SettingInfo& setting : all_settings()) {
    check_environment_entry(std::string(setting.variable).append("=").append(text));
  }
  check_environment_entry(std::string(kVariablePrefix).append(text).append("=1"));
}

}  // namespace farheap

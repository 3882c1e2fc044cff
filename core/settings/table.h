// The one table of settings. It yields their parsing, the flags of `farheap run`, its help, the man page
// and the manual's list. Any thread may read it.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "core/base/status.h"
#include "core/settings/quantities.h"
#include "core/settings/settings.h"

namespace farheap {

inline constexpr std::string_view kVariablePrefix = "FARHEAP_";

// Below this, a pager's own buffers would leave the program no room.
inline constexpr std::uint64_t kMinLocalBytes = 4 * kMiB;

struct SettingInfo {
  std::string_view variable;    // FARHEAP_JOB_LOCAL
  std::string_view value_name;  // SIZE. Empty for an on/off setting, whose flag is bare.
  std::string_view meaning;
  std::string_view by_default;
  // Checks and stores a value. Null for a path, which has no form to check.
  Status (*read)(std::string_view text, HostMemory host_memory, Settings& settings) = nullptr;
  std::string Settings::* path = nullptr;
  std::string_view mistaken_for;  // Names that people guess, without the prefix, between spaces.
  std::string_view bare_value;    // What its flag alone means, if it may also take a value.

  // job-local
  std::string flag() const;

  // A failure's message starts with the value; the caller adds the name that the user wrote.
  Status apply(std::string_view text, HostMemory host_memory, Settings& settings) const;
};

std::span<const SettingInfo> all_settings();

// Null if there is none of exactly this name.
const SettingInfo* find_setting(std::string_view variable);

// A local limit: a size or a percentage, of at least kMinLocalBytes.
Result<std::uint64_t> parse_local_limit(std::string_view text, HostMemory host_memory);

}  // namespace farheap

// Where on this host pages go when no node takes them. Any thread.
#pragma once

#include <span>
#include <string>

#include "core/base/status.h"
#include "core/settings/settings.h"

namespace farheap {

// FARHEAP_SPILL; else this process's $TMPDIR or /tmp, unless RAM backs it; else /var/tmp.
Result<std::string> choose_spill_directory(const Settings& settings);

// The first of `candidates` that is a directory that this process may write to, and that RAM does not back.
Result<std::string> first_directory_on_disk(std::span<const std::string> candidates);

}  // namespace farheap

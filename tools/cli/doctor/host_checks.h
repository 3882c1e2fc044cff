// What `farheap doctor` finds out about this host without paging anything.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/settings/settings.h"

namespace farheap::cli {

enum class Verdict : std::uint8_t { kOk, kNote, kFail };

struct Finding {
  Verdict verdict = Verdict::kOk;
  std::string subject;
  std::string text;
  std::vector<std::string> fixes;  // Each stays on one line, so that it can be copied.
};

// Our messages give the cause, a semicolon, and the fix.
Finding failure(const std::string& subject, const Status& status);

std::vector<Finding> check_host(const Settings& settings);

}  // namespace farheap::cli

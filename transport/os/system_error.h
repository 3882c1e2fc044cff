// Builds the messages of failures, without touching the locale. Any thread.
#pragma once

#include <cerrno>
#include <string_view>

#include "core/base/status.h"

namespace farheap {

const char* describe_errno(int number);

// "cannot WHAT: REASON", from the current errno, with the fix where one is known.
Status system_failure(std::string_view what, Error error = Error::kSystem);

// The same failure, with "CONTEXT: " before its message.
inline Status within(const Status& failure, const std::string& context) {
  return {failure.error(), context + ": " + failure.message()};
}

}  // namespace farheap

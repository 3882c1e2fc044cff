#include "core/base/status.h"

#include <algorithm>
#include <cstdarg>
#include <cstdio>

namespace farheap {

const char* describe(Error error) {
  switch (error) {
    case Error::kNone: return "success";
    case Error::kInvalid: return "invalid argument";
    case Error::kSystem: return "refused by this host";
    case Error::kUnreachable: return "node unreachable";
    case Error::kDisconnected: return "connection lost";
    case Error::kTimedOut: return "timed out";
    case Error::kMalformed: return "malformed message";
    case Error::kVersion: return "protocol version mismatch";
    case Error::kDenied: return "access denied";
    case Error::kOutOfRange: return "offset out of range";
    case Error::kNotFound: return "not found";
    case Error::kExists: return "already exists";
    case Error::kNoRoom: return "no room";
    case Error::kBusy: return "too many requests or connections";
    case Error::kUnsupported: return "not supported";
    case Error::kCorrupt: return "data corrupt";
  }
  return "unknown error";
}

std::string format_text(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const int length = std::vsnprintf(nullptr, 0, format, arguments);
  va_end(arguments);
  std::string text(std::max(length, 0), '\0');
  va_start(arguments, format);
  std::vsnprintf(text.data(), text.size() + 1, format, arguments);
  va_end(arguments);
  return text;
}

}  // namespace farheap

// Results of what the world can make fail. A failure carries a message, so these are for set-up and
// control; the data path passes the bare `Error`.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "core/base/log.h"

namespace farheap {

// These numbers travel on the wire: add to the end only.
enum class Error : std::uint8_t {
  kNone = 0,
  kInvalid,       // A bad setting, argument or instruction.
  kSystem,        // This host refused.
  kUnreachable,   // No connection could be made.
  kDisconnected,  // The connection broke; what was in flight may or may not have happened.
  kTimedOut,
  kMalformed,  // The peer broke the protocol.
  kVersion,    // The peer speaks another version.
  kDenied,     // A wrong key or user, or memory that is not the caller's.
  kOutOfRange,
  kNotFound,
  kExists,
  kNoRoom,
  kBusy,  // A stated limit on requests or connections is reached.
  kUnsupported,
  kCorrupt,
};

// A few words, for a message that has nothing more specific to say.
const char* describe(Error error);

// printf into a string.
[[gnu::format(printf, 1, 2)]] std::string format_text(const char* format, ...);

class [[nodiscard]] Status {
 public:
  Status() = default;
  // `message` names what failed and what to do about it.
  Status(Error error, std::string message) : error_(error), message_(std::move(message)) {}

  bool ok() const { return error_ == Error::kNone; }
  Error error() const { return error_; }
  const std::string& message() const { return message_; }

 private:
  Error error_ = Error::kNone;
  std::string message_;
};

// A value, or the failure that stands in its place.
template <typename T>
class [[nodiscard]] Result {
 public:
  Result(T value) : value_(std::move(value)) {}
  Result(Status failure) : status_(std::move(failure)) { CHECK(!status_.ok()); }

  bool ok() const { return value_.has_value(); }
  const Status& status() const { return status_; }

  T& operator*() {
    CHECK(value_.has_value());
    return *value_;
  }
  const T& operator*() const {
    CHECK(value_.has_value());
    return *value_;
  }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }

 private:
  std::optional<T> value_;
  Status status_;
};

}  // namespace farheap

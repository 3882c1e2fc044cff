#include "transport/api/errors.h"

#include <array>
#include <cstdarg>
#include <cstdio>

namespace farheap::api {
namespace {

constexpr std::size_t kMaxMessageBytes = 768;
using Message = std::array<char, kMaxMessageBytes>;

constinit thread_local Message latest_message{};

}  // namespace

int code_of(Error error) {
  switch (error) {
    case Error::kNone: return FARHEAP_OK;
    case Error::kInvalid: return FARHEAP_INVALID;
    case Error::kSystem: return FARHEAP_SYSTEM;
    case Error::kUnreachable: return FARHEAP_UNREACHABLE;
    case Error::kDisconnected: return FARHEAP_DISCONNECTED;
    case Error::kTimedOut: return FARHEAP_TIMED_OUT;
    case Error::kMalformed:
    case Error::kVersion:
    case Error::kCorrupt: return FARHEAP_PROTOCOL;
    case Error::kDenied: return FARHEAP_DENIED;
    case Error::kOutOfRange: return FARHEAP_OUT_OF_RANGE;
    case Error::kNotFound: return FARHEAP_NOT_FOUND;
    case Error::kExists: return FARHEAP_EXISTS;
    case Error::kNoRoom: return FARHEAP_NO_ROOM;
    case Error::kBusy: return FARHEAP_BUSY;
    case Error::kUnsupported: return FARHEAP_UNSUPPORTED;
  }
  return FARHEAP_PROTOCOL;  // Only a peer can send another number.
}

int fail(int code, const char* format, ...) {
  Message message;
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(message.data(), message.size(), format, arguments);
  va_end(arguments);
  latest_message = message;
  return code;
}

int fail(const Status& failure) { return fail(code_of(failure.error()), "%s", failure.message().c_str()); }

}  // namespace farheap::api

const char* farheap_message() { return farheap::api::latest_message.data(); }

const char* farheap_describe(int error) {
  switch (error) {
    case FARHEAP_OK: return "success";
    case FARHEAP_INVALID: return "invalid argument";
    case FARHEAP_SYSTEM: return "refused by this host";
    case FARHEAP_UNREACHABLE: return "node unreachable";
    case FARHEAP_DISCONNECTED: return "connection lost";
    case FARHEAP_TIMED_OUT: return "timed out";
    case FARHEAP_PROTOCOL: return "not a node of this version";
    case FARHEAP_DENIED: return "access denied";
    case FARHEAP_OUT_OF_RANGE: return "offset out of range";
    case FARHEAP_NOT_FOUND: return "no such region";
    case FARHEAP_EXISTS: return "region already exists";
    case FARHEAP_NO_ROOM: return "no room";
    case FARHEAP_BUSY: return "busy";
    case FARHEAP_UNSUPPORTED: return "not supported";
    case FARHEAP_QUEUE_FULL: return "queue full";
    case FARHEAP_CANCELLED: return "cancelled";
    case FARHEAP_INHERITED: return "queue inherited across fork";
    default: return "unknown error";
  }
}

// Messages for the user, and CHECK. Any thread may call these; none allocates.
#pragma once

#include <string_view>

namespace farheap {

// Where messages go. Each program that links `core` sets its own before it starts a thread.
struct LogSink {
  // Gets one whole line: "farheap: ", the message and a newline.
  void (*write)(std::string_view line) = nullptr;
  // Ends the process after a fatal message. Null, or returning, traps.
  void (*end_process)() = nullptr;
};
void set_log_sink(LogSink sink);

// Writes one line of at most 1,000 bytes, with control characters replaced by '?'.
[[gnu::format(printf, 1, 2)]] void log_line(const char* format, ...);

// Writes one line, then ends the process.
[[noreturn, gnu::format(printf, 1, 2)]] void fatal(const char* format, ...);

}  // namespace farheap

// For what only a bug of ours can cause. Kept in release builds.
#define CHECK(condition)              \
  (__builtin_expect(!!(condition), 1) \
       ? void()                       \
       : ::farheap::fatal("internal error, please report it: %s:%d: %s", __FILE__, __LINE__, #condition))

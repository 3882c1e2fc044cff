#include "core/base/log.h"

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>

namespace farheap {
namespace {

constexpr std::string_view kPrefix = "farheap: ";
constexpr std::size_t kMaxLineBytes = 1000;

constinit LogSink current_sink;

[[gnu::format(printf, 1, 0)]] void write_line(const char* format, va_list arguments) {
  if (current_sink.write == nullptr) return;
  std::array<char, kMaxLineBytes> line{};
  char* const text = std::ranges::copy(kPrefix, line.data()).out;
  const std::size_t room = line.size() - kPrefix.size();
  const int wanted = std::vsnprintf(text, room, format, arguments);
  char* const end = text + std::min<std::size_t>(std::max(wanted, 0), room - 1);
  std::replace_if(text, end, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  *end = '\n';
  current_sink.write({line.data(), end + 1});
}

}  // namespace

void set_log_sink(LogSink sink) { current_sink = sink; }

void log_line(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  write_line(format, arguments);
  va_end(arguments);
}

void fatal(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  write_line(format, arguments);
  va_end(arguments);
  if (current_sink.end_process != nullptr) current_sink.end_process();
  __builtin_trap();
}

}  // namespace farheap

#include "core/stats/json_writer.h"

#include <cinttypes>

#include "core/base/status.h"
#include "core/stats/plain_text.h"

namespace farheap {
namespace {

// Escapes more than JSON demands: the line is often shown on a terminal.
std::string json_string(std::string_view bytes) {
  const std::string text = valid_utf8(bytes);
  std::string json = "\"";
  for (std::size_t index = 0; index < text.size(); ++index) {
    const auto byte = static_cast<unsigned char>(text[index]);
    if (byte == '"' || byte == '\\') json += '\\';
    if (byte < 0x20 || byte == 0x7f) {
      json += format_text("\\u%04x", byte);
    } else if (byte == 0xc2 && static_cast<unsigned char>(text[index + 1]) < 0xa0) {
      json += format_text("\\u%04x", static_cast<unsigned char>(text[++index]));
    } else {
      json += text[index];
    }
  }
  return json + '"';
}

}  // namespace

std::string format_billionths(std::uint64_t billionths) {
  constexpr std::uint64_t kBillion = 1'000'000'000;
  std::string text = format_text("%" PRIu64 ".%09" PRIu64, billionths / kBillion, billionths % kBillion);
  while (text.ends_with('0') && !text.ends_with(".0")) text.pop_back();
  return text;
}

std::string json_array(const std::vector<std::string>& values) {
  std::string members;
  for (const std::string& value : values) members.append(members.empty() ? "" : ",").append(value);
  return "[" + members + "]";
}

JsonObject& JsonObject::text(std::string_view name, std::string_view bytes) {
  return json(name, json_string(bytes));
}

JsonObject& JsonObject::json(std::string_view name, std::string_view value) {
  members_.append(members_.empty() ? "" : ",").append(json_string(name)).append(":").append(value);
  return *this;
}

}  // namespace farheap

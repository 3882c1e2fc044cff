// Writes JSON on one line, without exceptions or the locale, so that the preloaded library can. One
// thread at a time.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace farheap {

// A whole number of billionths, as a decimal: 1500000000 is "1.5".
std::string format_billionths(std::uint64_t billionths);

// "[A,B]", from values that are JSON already.
std::string json_array(const std::vector<std::string>& values);

class JsonObject {
 public:
  JsonObject& count(std::string_view name, std::uint64_t value) { return json(name, std::to_string(value)); }
  JsonObject& flag(std::string_view name, bool value) { return json(name, value ? "true" : "false"); }
  // Any bytes at all; those that are not UTF-8 become U+FFFD.
  JsonObject& text(std::string_view name, std::string_view bytes);
  JsonObject& json(std::string_view name, std::string_view value);

  std::string finish() const { return "{" + members_ + "}"; }

 private:
  std::string members_;
};

}  // namespace farheap

#include "core/stats/plain_text.h"

#include <array>
#include <bit>
#include <optional>

namespace farheap {
namespace {

struct Character {
  char32_t code;
  std::size_t bytes;
};

std::optional<Character> first_character(std::string_view text) {
  constexpr std::array<char32_t, 5> kLeastByLength = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<unsigned char>(text.front());
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length == 0) return Character{lead, 1};
  if (length == 1 || length >= kLeastByLength.size() || length > text.size()) return std::nullopt;
  char32_t code = lead & (0x7fU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return std::nullopt;
    code = code << 6 | (byte & 0x3f);
  }
  const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  if (code < kLeastByLength[length] || code > 0x10ffff || is_surrogate) return std::nullopt;
  return Character{code, length};
}

bool acts_on_a_terminal(char32_t code) {
  const bool is_control = code < 0x20 || (code >= 0x7f && code <= 0x9f);
  const bool breaks_or_reorders = code == 0x61c || code == 0x200e || code == 0x200f ||
                                  (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return is_control || breaks_or_reorders;
}

std::string replace(std::string_view bytes, bool (*refused)(char32_t), std::string_view replacement) {
  std::string text;
  while (!bytes.empty()) {
    const std::optional<Character> character = first_character(bytes);
    const std::size_t length = character ? character->bytes : 1;
    text += character && !refused(character->code) ? bytes.substr(0, length) : replacement;
    bytes.remove_prefix(length);
  }
  return text;
}

}  // namespace

std::string valid_utf8(std::string_view bytes) {
  return replace(bytes, [](char32_t) { return false; }, "\ufffd");
}

std::string printable(std::string_view bytes) { return replace(bytes, acts_on_a_terminal, "?"); }

}  // namespace farheap

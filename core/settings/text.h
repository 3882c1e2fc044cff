// Helpers for text that people typed. ASCII only, whatever the locale. Any thread may call them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace farheap {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr char lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }
constexpr bool is_letter(char c) { return lower(c) >= 'a' && lower(c) <= 'z'; }

std::string lower(std::string_view text);

// Without white space at either end, no-break spaces included.
std::string_view trim(std::string_view text);

// Also without a trailing comma, or the enclosing quotes that `docker --env-file` passes on.
std::string_view tidy(std::string_view text);

// The trimmed pieces between separators, leaving out empty ones.
std::vector<std::string_view> split(std::string_view text, char separator);

// Nothing unless all of `text` is a decimal number that fits.
std::optional<std::uint64_t> parse_number(std::string_view text);

// In double quotes, and cut short if long, for a one-line message.
std::string in_quotes(std::string_view text);

}  // namespace farheap

#include "core/settings/spelling.h"

#include <algorithm>
#include <string>

#include "core/settings/text.h"

namespace farheap {
namespace {

// Two slips would turn one short word into another: PORT into REPORT, or LIB into LOG.
constexpr std::size_t kLettersForTwoSlips = 7;

std::string letters_of(std::string_view text) {
  std::string letters = lower(text);
  std::erase_if(letters, [](char c) { return !is_letter(c) && !is_digit(c); });
  return letters;
}

// A slip adds, drops or changes a letter, or swaps two neighbours.
// NOLINTNEXTLINE(misc-no-recursion): it goes `slips` deep.
bool within_slips(std::string_view left, std::string_view right, std::size_t slips) {
  const auto [left_rest, right_rest] = std::ranges::mismatch(left, right);
  left = {left_rest, left.end()};
  right = {right_rest, right.end()};
  if (left.empty() || right.empty()) return left.size() + right.size() <= slips;
  if (slips == 0) return false;
  const bool swapped = left.size() > 1 && right.size() > 1 && left[0] == right[1] && left[1] == right[0];
  return within_slips(left.substr(1), right, slips - 1) || within_slips(left, right.substr(1), slips - 1) ||
         within_slips(left.substr(1), right.substr(1), slips - 1) ||
         (swapped && within_slips(left.substr(2), right.substr(2), slips - 1));
}

}  // namespace

bool is_near_miss(std::string_view written, std::string_view name) {
  const std::string left = letters_of(written);
  const std::string right = letters_of(name);
  return within_slips(left, right, std::max(left.size(), right.size()) >= kLettersForTwoSlips ? 2 : 1);
}

}  // namespace farheap

// Criterion's string assertions keep a pointer, which outlives a temporary string.
#pragma once

#include <criterion/criterion.h>

#include <string>

namespace farheap::testing {

inline void assert_silent(const std::string& messages) {
  cr_assert(messages.empty(), "%s", messages.c_str());
}

}  // namespace farheap::testing

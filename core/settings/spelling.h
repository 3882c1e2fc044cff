// Finds what was meant by a misspelt name. Any thread may call it.
#pragma once

#include <string_view>

namespace farheap {

// Whether `written` is `name` but for case, separators, and one slip of the fingers (two in a long name).
bool is_near_miss(std::string_view written, std::string_view name);

}  // namespace farheap

// Keeps bytes that we did not choose, such as a program's name, from being anything but text. Any thread.
#pragma once

#include <string>
#include <string_view>

namespace farheap {

// Each byte that is not part of valid UTF-8 becomes U+FFFD.
std::string valid_utf8(std::string_view bytes);

// For a terminal. Invalid bytes, control characters and marks that reorder text become '?'.
std::string printable(std::string_view bytes);

}  // namespace farheap

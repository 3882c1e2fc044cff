// The text with which each of the holder's pages begins.
#pragma once

#include <string_view>

namespace farheap::testing {

inline constexpr std::string_view kMarker = "a secret of the holder's";

}  // namespace farheap::testing

// Tells from its file whether a program will be out of a preloaded library's reach.
#pragma once

#include <optional>
#include <string>

namespace farheap::cli {

// A sentence about `program`, which is looked up as execvp would, or about its interpreter if it is a
// script. Nothing if it can be paged, or cannot be examined.
std::optional<std::string> why_not_pageable(const std::string& program);

}  // namespace farheap::cli

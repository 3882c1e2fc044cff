// The library's part in the environment. A child that is started without it gets it all the same, and takes
// it out again before the program can look. Not by getenv and setenv, which some programs define themselves.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "preload/attach/configuration.h"

namespace farheap::environment {

using Strings = char* const*;

// The variable's value, or null.
const char* find(Strings variables, std::string_view name);
// These two are for before `main`.
void set(std::string_view name, std::string_view value);
void hide_what_was_added();

// For a child of vfork too, so the caller provides the room: zero words if `given` needs nothing added.
std::size_t words_to_complete(const Configuration& configuration, Strings given);
Strings complete(const Configuration& configuration, Strings given, std::span<char*> room);

}  // namespace farheap::environment

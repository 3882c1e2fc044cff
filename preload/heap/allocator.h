// Whose allocator serves the program. One that links or preloads its own keeps it, and so does one that is
// not to be paged. For the program's threads.
#pragma once

#include <cstdint>

namespace farheap::allocator {

enum class Owner : std::uint8_t { kUndecided, kFarheap, kProgram };
// Decided while there is one thread, since starting another allocates.
extern constinit Owner owner;

Owner decide();

inline bool is_ours() {
  return owner == Owner::kFarheap || (owner == Owner::kUndecided && decide() == Owner::kFarheap);
}

}  // namespace farheap::allocator

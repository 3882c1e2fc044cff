// Has jemalloc give back freed pages before the pager would write them out. Left alone it keeps them for
// ten seconds, and for ever in a program that has gone quiet. For the program's threads.
#pragma once

#include <cstdint>

namespace farheap::purge {

struct ThreadState {
  static constexpr std::uint64_t kNothingYet = 0;

  // jemalloc's own running totals for this thread.
  const std::uint64_t* freed_bytes = &kNothingYet;
  const std::uint64_t* allocated_bytes = nullptr;
  std::uint64_t next_look_bytes = 0;
  std::int64_t peak_bytes = 0;  // Of allocated less freed, since the last purge.
};
extern constinit thread_local ThreadState this_thread;

void all_arenas();
void look();

// After each `free`.
inline void consider() {
  if (*this_thread.freed_bytes >= this_thread.next_look_bytes) [[unlikely]]
    look();
}

}  // namespace farheap::purge

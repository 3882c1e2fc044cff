// The mapping calls, with the kernel's own results, as the exported wrappers, `syscall` and the heap
// all make them. For any thread.
#pragma once

#include <cstddef>
#include <cstdint>

namespace farheap::mappings {

long map(std::uintptr_t address, std::size_t bytes, int protection, int flags, int file, long offset);
long unmap(std::uintptr_t address, std::size_t bytes);
long remap(std::uintptr_t address, std::size_t bytes, std::size_t new_bytes, int flags,
           std::uintptr_t target);
// `key` is a protection key, or -1.
long protect(std::uintptr_t address, std::size_t bytes, int protection, int key);
long advise(std::uintptr_t address, std::size_t bytes, int advice);
long advise_process(int process, const void* ranges, std::size_t count, int advice, unsigned flags);
long lock(std::uintptr_t address, std::size_t bytes, unsigned flags);
long unlock(std::uintptr_t address, std::size_t bytes);
long lock_all(int flags);
long unlock_all();
long attach_shared(int id, std::uintptr_t address, int flags);
// After the program break has moved.
void follow_break(std::uintptr_t before, std::uintptr_t after);

void resume_in_child();

}  // namespace farheap::mappings

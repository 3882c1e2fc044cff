// libc's mapping functions.
#include <sys/mman.h>
#include <unistd.h>

#include "preload/attach/runtime.h"
#include "preload/base/next.h"
#include "preload/base/raw.h"
#include "preload/interpose/mappings.h"

namespace farheap {

using Address = std::uintptr_t;
using raw::with_errno;

// A program that is left alone may have another library that follows its mappings.
FARHEAP_EXPORT(long, mmap, Address address, size_t bytes, int protection, int flags, int file, long offset) {
  if (runtime::is_excluded())
    return FARHEAP_NEXT_AS(long(Address, size_t, int, int, int, long), "mmap")(address, bytes, protection,
                                                                               flags, file, offset);
  return with_errno(mappings::map(address, bytes, protection, flags, file, offset));
}

FARHEAP_EXPORT(long, mmap64, Address address, size_t bytes, int protection, int flags, int file,
               long offset) {
  if (runtime::is_excluded())
    return FARHEAP_NEXT_AS(long(Address, size_t, int, int, int, long), "mmap64")(address, bytes, protection,
                                                                                 flags, file, offset);
  return with_errno(mappings::map(address, bytes, protection, flags, file, offset));
}

FARHEAP_EXPORT(long, munmap, Address address, size_t bytes) {
  if (runtime::is_excluded()) return FARHEAP_NEXT_AS(int(Address, size_t), "munmap")(address, bytes);
  return with_errno(mappings::unmap(address, bytes));
}

FARHEAP_EXPORT(long, mremap, Address address, size_t bytes, size_t new_bytes, int flags, Address target) {
  // Without these flags the caller has passed no fifth argument.
  const bool has_target = (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP)) != 0;
  return with_errno(mappings::remap(address, bytes, new_bytes, flags, has_target ? target : 0));
}

FARHEAP_EXPORT(long, mprotect, Address address, size_t bytes, int protection) {
  return with_errno(mappings::protect(address, bytes, protection, -1));
}

FARHEAP_EXPORT(long, pkey_mprotect, Address address, size_t bytes, int protection, int key) {
  return with_errno(mappings::protect(address, bytes, protection, key));
}

FARHEAP_EXPORT(long, madvise, Address address, size_t bytes, int advice) {
  return with_errno(mappings::advise(address, bytes, advice));
}

FARHEAP_EXPORT(long, posix_madvise, Address address, size_t bytes, int advice) {
  // POSIX's DONTNEED keeps the contents.
  return advice == POSIX_MADV_DONTNEED ? 0 : -mappings::advise(address, bytes, advice);
}

FARHEAP_EXPORT(long, process_madvise, int process, const void* ranges, size_t count, int advice,
               unsigned flags) {
  return with_errno(mappings::advise_process(process, ranges, count, advice, flags));
}

FARHEAP_EXPORT(long, mlock, Address address, size_t bytes) {
  return with_errno(mappings::lock(address, bytes, 0));
}

FARHEAP_EXPORT(long, mlock2, Address address, size_t bytes, unsigned flags) {
  return with_errno(mappings::lock(address, bytes, flags));
}

FARHEAP_EXPORT(long, munlock, Address address, size_t bytes) {
  return with_errno(mappings::unlock(address, bytes));
}

FARHEAP_EXPORT(long, mlockall, int flags) { return with_errno(mappings::lock_all(flags)); }

FARHEAP_EXPORT(long, munlockall) { return with_errno(mappings::unlock_all()); }

FARHEAP_EXPORT(long, shmat, int id, Address address, int flags) {
  return with_errno(mappings::attach_shared(id, address, flags));
}

// tcmalloc defines `sbrk` itself, and calls this.
FARHEAP_EXPORT(void*, __sbrk, std::intptr_t change) {
  void* before = FARHEAP_NEXT_AS(void*(std::intptr_t), "__sbrk")(change);
  const auto address = reinterpret_cast<Address>(before);
  if (before != MAP_FAILED) mappings::follow_break(address, address + change);
  return before;
}

FARHEAP_EXPORT(void*, sbrk, std::intptr_t change) { return exported___sbrk(change); }

FARHEAP_EXPORT(int, brk, void* end) {
  const void* before = exported___sbrk(0);
  const int result = FARHEAP_NEXT(brk)(end);
  const void* after = exported___sbrk(0);
  mappings::follow_break(reinterpret_cast<Address>(before), reinterpret_cast<Address>(after));
  return result;
}

}  // namespace farheap

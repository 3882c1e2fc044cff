// The operations of a userfaultfd that both the helper and the agent use, with the kernel's own results.
#pragma once

#include <linux/userfaultfd.h>
#include <sys/ioctl.h>

#include "core/paging/table/page.h"
#include "transport/host/raw_call.h"

namespace farheap::uffd {

// From Linux 6.8, which is newer than Debian 12's headers.
struct Move {
  std::uint64_t to = 0;
  std::uint64_t from = 0;
  std::uint64_t bytes = 0;
  std::uint64_t mode = 1;  // Wake nobody.
  std::int64_t moved = 0;
};
inline constexpr unsigned long kMove = _IOWR(UFFDIO, 0x05, Move);
inline constexpr std::uint64_t kMoveFeature = std::uint64_t{1} << 16;
// It came with Linux 5.19. Before that, once the protection of a pinned page had been set or cleared, the
// next write gave the program a copy, and left the frame to the device.
inline constexpr std::uint64_t kProtectsPinnedFeature = std::uint64_t{1} << 12;
// Fork events need a privilege, and these do not.
inline constexpr std::uint64_t kFeatures =
    UFFD_FEATURE_THREAD_ID | UFFD_FEATURE_EVENT_REMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_UNMAP;

inline uffdio_range range_of(PageRange pages) { return {.start = pages.address(), .len = pages.bytes()}; }

inline long watch(int faults, PageRange pages, std::uint64_t mode) {
  uffdio_register request{.range = range_of(pages), .mode = mode};
  return raw::call(SYS_ioctl, faults, UFFDIO_REGISTER, &request);
}

inline long unwatch(int faults, PageRange pages) {
  uffdio_range range = range_of(pages);
  return raw::call(SYS_ioctl, faults, UFFDIO_UNREGISTER, &range);
}

// Taking protection off wakes the threads that wait to write.
inline long write_protect(int faults, PageRange pages, bool on) {
  uffdio_writeprotect request{.range = range_of(pages), .mode = on ? UFFDIO_WRITEPROTECT_MODE_WP : 0};
  return raw::call(SYS_ioctl, faults, UFFDIO_WRITEPROTECT, &request);
}

inline long wake(int faults, PageRange pages) {
  uffdio_range range = range_of(pages);
  return raw::call(SYS_ioctl, faults, UFFDIO_WAKE, &range);
}

}  // namespace farheap::uffd

#include "preload/helper/anchor.h"

#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <sys/mman.h>

#include "preload/base/raw.h"

namespace farheap::helper {
namespace {

// The mapping holds the ring, and the ring holds the files. No request is ever submitted.
bool anchor_by_ring(const std::array<int, 2>& descriptors) {
  io_uring_params parameters{};
  const long ring = raw::call(SYS_io_uring_setup, 1, &parameters);
  if (ring < 0) return false;
  long start =
      raw::call(SYS_io_uring_register, ring, IORING_REGISTER_FILES, descriptors.data(), descriptors.size());
  if (start == 0) start = raw::call(SYS_mmap, 0, kPageBytes, PROT_READ, MAP_SHARED, ring, IORING_OFF_SQES);
  raw::call(SYS_close, ring);
  return !raw::failed(start) && raw::advise(PageRange::covering(start, kPageBytes), MADV_DONTFORK) == 0;
}

// Polls that wait for nothing. It is the second choice, since cancelling them delays exit by some
// milliseconds.
long anchor_by_polls(const std::array<int, 2>& descriptors) {
  aio_context_t context = 0;
  long result = raw::call(SYS_io_setup, descriptors.size(), &context);
  for (const int descriptor : descriptors) {
    iocb poll{.aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = static_cast<std::uint32_t>(descriptor)};
    iocb* requests = &poll;
    if (result >= 0) result = raw::call(SYS_io_submit, context, 1, &requests);
  }
  return result;
}

}  // namespace

long anchor_to_address_space(const std::array<int, 2>& descriptors) {
  return anchor_by_ring(descriptors) ? 0 : anchor_by_polls(descriptors);
}

}  // namespace farheap::helper

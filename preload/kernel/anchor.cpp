#include "preload/kernel/anchor.h"

#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <sys/mman.h>

#include "preload/guest/own_space.h"
#include "preload/guest/raw.h"
#include "transport/os/descriptor.h"

namespace farheap {
namespace {

// The mapping holds the ring, and the ring holds the file. No request is ever submitted.
bool anchor_by_ring(int descriptor) {
  io_uring_params parameters{};
  const Descriptor ring{static_cast<int>(raw::call(SYS_io_uring_setup, 1, &parameters))};
  if (!ring.valid() ||
      raw::call(SYS_io_uring_register, ring.get(), IORING_REGISTER_FILES, &descriptor, 1) != 0)
    return false;
  const long start = raw::call(SYS_mmap, own_space::hint(kPageBytes), kPageBytes, PROT_READ, MAP_SHARED,
                               ring.get(), IORING_OFF_SQES);
  return !raw::failed(start) && raw::call(SYS_madvise, start, kPageBytes, MADV_DONTFORK) == 0;
}

// A poll that never ends. It is the second choice, since cancelling it delays exit by some milliseconds.
bool anchor_by_poll(int descriptor) {
  aio_context_t context = 0;
  iocb poll{.aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = static_cast<std::uint32_t>(descriptor)};
  iocb* requests = &poll;
  return raw::call(SYS_io_setup, 1, &context) == 0 && raw::call(SYS_io_submit, context, 1, &requests) == 1;
}

}  // namespace

bool anchor_to_address_space(int descriptor) {
  return anchor_by_ring(descriptor) || anchor_by_poll(descriptor);
}

}  // namespace farheap

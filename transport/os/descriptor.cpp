#include "transport/os/descriptor.h"

#include <fcntl.h>
#include <poll.h>

#include "transport/os/clock.h"
#include "transport/os/system_error.h"

namespace farheap {

Result<Descriptor> own_descriptor(int number, const char* what) {
  if (number < 0) return system_failure(what);
  return Descriptor{number};
}

Result<Descriptor> duplicate(int descriptor) {
  return own_descriptor(::fcntl(descriptor, F_DUPFD_CLOEXEC, 0), "duplicate a descriptor");
}

bool wait_for(int descriptor, short events, Instant deadline) {
  pollfd request{.fd = descriptor, .events = events};
  for (;;) {
    const timespec left = time_until(deadline);
    const int ready = ::ppoll(&request, 1, deadline == kNever ? nullptr : &left, nullptr);
    if (ready >= 0 || errno != EINTR) return ready > 0;
  }
}

}  // namespace farheap

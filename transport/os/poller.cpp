#include "transport/os/poller.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include "transport/os/clock.h"
#include "transport/os/system_error.h"

namespace farheap {

Result<Poller> Poller::create() {
  Result<Descriptor> epoll = own_descriptor(::epoll_create1(EPOLL_CLOEXEC), "create an epoll set");
  if (!epoll.ok()) return epoll.status();
  return Poller{std::move(*epoll)};
}

Status Poller::add(int descriptor, std::uint32_t events, std::uint64_t token) {
  epoll_event event{.events = events, .data = {.u64 = token}};
  if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event) != 0) {
    return system_failure("watch a descriptor");
  }
  return {};
}

void Poller::change(int descriptor, std::uint32_t events, std::uint64_t token) {
  epoll_event event{.events = events, .data = {.u64 = token}};
  CHECK(::epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, descriptor, &event) == 0);
}

void Poller::remove(int descriptor) { ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, descriptor, nullptr); }

std::span<epoll_event> Poller::wait(std::span<epoll_event> events, Instant deadline) {
  const int room = static_cast<int>(events.size());
  const timespec left = time_until(deadline);
  // glibc 2.34 has no wrapper for it.
  auto ready = static_cast<int>(::syscall(SYS_epoll_pwait2, epoll_.get(), events.data(), room,
                                          deadline == kNever ? nullptr : &left, nullptr, 0));
  // Older seccomp profiles refuse the call that takes nanoseconds.
  if (ready < 0 && errno != EINTR && wait_for(epoll_.get(), POLLIN, deadline)) {
    ready = ::epoll_wait(epoll_.get(), events.data(), room, 0);
  }
  return events.first(std::max(ready, 0));
}

Result<Wakeup> Wakeup::create() {
  Result<Descriptor> event = own_descriptor(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create an eventfd");
  if (!event.ok()) return event.status();
  return Wakeup{std::move(*event)};
}

void Wakeup::signal() const { ::eventfd_write(event_.get(), 1); }

void Wakeup::clear() const {
  eventfd_t count = 0;
  ::eventfd_read(event_.get(), &count);
}

}  // namespace farheap

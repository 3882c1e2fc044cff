#include "transport/api/readiness.h"

#include <sys/timerfd.h>

#include <vector>

#include "transport/os/clock.h"

namespace farheap::api {

Result<Readiness> Readiness::create(std::initializer_list<int> sources) {
  Result<Poller> poller = Poller::create();
  if (!poller.ok()) return poller.status();
  Result<Wakeup> wakeup = Wakeup::create();
  if (!wakeup.ok()) return wakeup.status();
  Result<Descriptor> timer = own_descriptor(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "create a timer");
  if (!timer.ok()) return timer.status();

  std::vector<int> members{sources};
  members.insert(members.end(), {wakeup->descriptor(), timer->get()});
  for (const int member : members) {
    if (member < 0) continue;
    if (Status status = poller->add(member, EPOLLIN, 0); !status.ok()) return status;
  }
  return Readiness{std::move(*poller), std::move(*wakeup), std::move(*timer)};
}

// Signals each time, since an edge-triggered waiter needs a new edge.
void Readiness::raise() {
  raised_ = true;
  wakeup_.signal();
}

void Readiness::lower_until(Instant deadline) {
  if (std::exchange(raised_, false)) wakeup_.clear();
  // An alarm that is too early costs one empty poll, which is less than moving it at every call.
  if (alarm_ <= deadline && alarm_ > monotonic_now()) return;
  alarm_ = deadline;
  itimerspec setting{};
  if (deadline != kNever) {
    setting.it_value = time_until(deadline);
    setting.it_value.tv_nsec |= 1;  // Zero would turn it off.
  }
  ::timerfd_settime(timer_.get(), 0, &setting, nullptr);
}

}  // namespace farheap::api

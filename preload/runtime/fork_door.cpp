#include "preload/runtime/fork_door.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/un.h>

#include <cstring>

#include "transport/os/clock.h"
#include "transport/os/entropy.h"
#include "transport/os/system_error.h"

namespace farheap {
namespace {

// Of each kind. Past this the oldest but one is closed.
constexpr std::size_t kMaxSockets = 8;
constexpr timespec kRetryPause{.tv_sec = 0, .tv_nsec = 1'000'000};

SocketAddress unguessable_address() {
  const std::string name = format_text("farheap-fork-%016lx", random_value<std::uint64_t>());
  sockaddr_un abstract{.sun_family = AF_UNIX};
  name.copy(&abstract.sun_path[1], name.size());
  SocketAddress address{.length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size())};
  std::memcpy(&address.storage, &abstract, sizeof abstract);
  return address;
}

}  // namespace

ForkDoor::ForkDoor(Poller poller) : poller_(std::move(poller)), address_(unguessable_address()) {}

Result<ForkDoor> ForkDoor::create() {
  Result<Poller> poller = Poller::create();
  if (!poller.ok()) return poller.status();
  return ForkDoor{std::move(*poller)};
}

Status ForkDoor::listen() {
  Result<Descriptor> listener = listen_on(address_);
  if (!listener.ok()) return listener.status();
  keep(listeners_, std::move(*listener));
  return {};
}

void ForkDoor::keep(std::vector<Descriptor>& kept, Descriptor socket) {
  if (kept.size() == kMaxSockets) kept.erase(kept.begin() + 1);
  if (poller_.add(socket.get(), EPOLLIN, 0).ok()) kept.push_back(std::move(socket));
}

Status ForkDoor::offer(std::vector<Descriptor> parcel) {
  if (listeners_.empty()) {
    if (Status status = listen(); !status.ok()) return status;
  }
  Result<Descriptor> spare = duplicate(poller_.descriptor());
  if (!spare.ok()) return spare.status();
  spare_ = std::move(*spare);
  ticket_ = random_value<Ticket>();
  parcel_ = std::move(parcel);
  return {};
}

void ForkDoor::open_in_network_of(int proc, pid_t task) {
  if (listeners_.empty() && !listen().ok()) return;
  const Descriptor home{::openat(proc, "thread-self/ns/net", O_RDONLY | O_CLOEXEC)};
  const Descriptor away{::openat(proc, format_text("%d/ns/net", task).c_str(), O_RDONLY | O_CLOEXEC)};
  // Entering our own first shows that we could come back.
  if (::setns(home.get(), CLONE_NEWNET) != 0 || ::setns(away.get(), CLONE_NEWNET) != 0) return;
  (void)listen();  // It fails if we listen there already.
  ::setns(home.get(), CLONE_NEWNET);
}

bool ForkDoor::serve() {
  for (const Descriptor& listener : listeners_) {
    Descriptor caller = accept_from(listener.get());
    if (!caller.valid() && errno == EMFILE) {
      spare_.valid() ? spare_.reset() : callers_.clear();
      caller = accept_from(listener.get());
    }
    if (caller.valid()) keep(callers_, std::move(caller));
  }
  bool handed_over = false;
  std::erase_if(callers_, [&](const Descriptor& caller) {
    Ticket shown{};
    const ssize_t bytes = ::recv(caller.get(), &shown, sizeof shown, MSG_DONTWAIT);
    if (bytes < 0 && would_block()) return false;
    const bool valid = bytes == sizeof shown && ((shown[0] ^ ticket_[0]) | (shown[1] ^ ticket_[1])) == 0;
    handed_over |= valid && holds_parcel() && hand_over(caller.get());
    return true;
  });
  return handed_over;
}

bool ForkDoor::hand_over(int caller) {
  const std::byte filler{};
  for (std::span<const Descriptor> left = parcel_; !left.empty();) {
    const std::size_t count = std::min(left.size(), kMaxPassedDescriptors);
    if (send_with_descriptors(caller, {&filler, 1}, left.first(count)) != 1) return false;
    left = left.subspan(count);
  }
  withdraw();
  return true;
}

Result<std::vector<Descriptor>> ForkDoor::collect() {
  const std::size_t count = parcel_.size();
  poller_.forget();
  spare_.release();
  for (std::vector<Descriptor>* numbers : {&listeners_, &callers_, &parcel_}) {
    for (Descriptor& number : *numbers) number.release();
  }
  if (count == 0) return std::vector<Descriptor>{};
  const Instant deadline = deadline_in(kPatience);
  for (;;) {
    Result<std::vector<Descriptor>> parcel = call(count, deadline);
    if (parcel.ok() || monotonic_now() >= deadline) return parcel;
    ::nanosleep(&kRetryPause, nullptr);
  }
}

Result<std::vector<Descriptor>> ForkDoor::call(std::size_t count, Instant deadline) const {
  const Result<Descriptor> line = connect_to(address_, deadline);
  if (!line.ok()) return line.status();
  if (::send(line->get(), &ticket_, sizeof ticket_, MSG_NOSIGNAL) < 0)
    return system_failure("call the parent");
  std::vector<Descriptor> parcel;
  while (parcel.size() < count) {
    std::byte filler{};
    std::vector<Descriptor> some;
    if (!wait_for(line->get(), POLLIN, deadline) ||
        receive_with_descriptors(line->get(), {&filler, 1}, some) != 1) {
      return Status{Error::kDisconnected, "the parent did not answer"};
    }
    std::ranges::move(some, std::back_inserter(parcel));
  }
  return parcel;
}

}  // namespace farheap

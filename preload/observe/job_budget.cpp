#include "preload/observe/job_budget.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/un.h>

#include <cinttypes>
#include <cstring>

#include "core/settings/table.h"
#include "transport/os/clock.h"
#include "transport/os/system_error.h"

namespace farheap {
namespace {

constexpr Duration kFirstAnswerWait = std::chrono::milliseconds{250};
constexpr std::size_t kMaxCallersPerStep = 64;
constexpr std::size_t kMaxRingsPerStep = 64;
constexpr std::size_t kSeatsCheckedPerStep = 4;
// Bound to no name, a Unix socket is given an abstract one of this many characters.
constexpr std::size_t kDoorbellNameBytes = 5;

SocketAddress abstract_address(std::string_view name) {
  SocketAddress address;
  auto* const local = reinterpret_cast<sockaddr_un*>(address.get());
  local->sun_family = AF_UNIX;
  address.length =
      offsetof(sockaddr_un, sun_path) + 1 + name.copy(local->sun_path + 1, sizeof local->sun_path - 1);
  return address;
}

Descriptor unix_socket(int type) {
  return Descriptor{socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
}

bool peer_is(int socket, uid_t user) {
  ucred peer{};
  socklen_t length = sizeof peer;
  return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 && peer.uid == user;
}

// A record lock belongs to a descriptor table, so it tells apart processes that share one open file.
bool set_lock(int file, std::size_t seat, short type) {
  struct flock lock{.l_type = type, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(seat), .l_len = 1};
  return fcntl(file, F_SETLK, &lock) == 0;
}

Result<SharedFile> new_ledger() { return SharedFile::create("farheap-job", sizeof(Ledger)); }

}  // namespace

JobBudget::JobBudget(const Settings& settings, Poller& poller)
    : budget_bytes_(settings.job_local_bytes),
      user_(geteuid()),
      address_(abstract_address(format_text("farheap-job/%u/%u/%" PRIu64 "/%s", Ledger::kVersion, user_,
                                            budget_bytes_, settings.job_id.c_str()))),
      poller_(poller) {}

Status JobBudget::join() {
  if (Status status = found_or_call(); !status.ok() || !call_.valid()) return status;
  wait_for(call_.get(), POLLIN, deadline_in(kFirstAnswerWait));
  return take_answer();
}

Status JobBudget::inherit(std::vector<Descriptor> descriptors, std::uint64_t inherited_bytes) {
  inherited_bytes_ = inherited_bytes;
  if (descriptors.empty()) return join();
  descriptors.resize(2);
  return enter(SharedFile::adopt(std::move(descriptors[0]), sizeof(Ledger)), std::move(descriptors[1]));
}

std::vector<int> JobBudget::descriptors_for_child() const {
  std::vector<int> descriptors = {shared_.file.get(), listener_.get()};
  std::erase(descriptors, -1);
  return descriptors;
}

void JobBudget::forget() {
  for (Descriptor* descriptor : {&call_, &listener_, &doorbell_, &shared_.file}) descriptor->release();
}

std::uint64_t JobBudget::limit_bytes() const { return member_ ? member_->limit_bytes() : kMinLocalBytes; }

Status JobBudget::found_or_call() {
  Descriptor socket = unix_socket(SOCK_STREAM);
  if (!socket.valid()) return system_failure("create a socket for FARHEAP_JOB_LOCAL");
  if (bind(socket.get(), address_.get(), address_.length) == 0 && listen(socket.get(), SOMAXCONN) == 0) {
    return enter(new_ledger(), std::move(socket));
  }
  // The founder may not be listening yet, or the last member may just have gone. The next step tries again.
  if (connect(socket.get(), address_.get(), address_.length) != 0) return {};
  if (!peer_is(socket.get(), user_)) {
    warn_once("another user holds this job's name, so this process has FARHEAP_JOB_LOCAL to itself");
    return enter(new_ledger(), Descriptor{});
  }
  call_ = std::move(socket);
  return poller_.add(call_.get(), EPOLLIN, 0);
}

Status JobBudget::take_answer() {
  std::array<std::byte, 1> byte{};
  std::vector<Descriptor> passed;
  if (receive_with_descriptors(call_.get(), byte, passed) < 0 && would_block()) return {};
  poller_.remove(call_.get());
  call_.reset();
  if (passed.size() != 2) return {};
  return enter(SharedFile::adopt(std::move(passed[0]), sizeof(Ledger)), std::move(passed[1]));
}

Status JobBudget::enter(Result<SharedFile> shared, Descriptor listener) {
  if (!shared.ok()) return shared.status();
  if (Status status = open_doorbell(); !status.ok()) return status;
  shared_ = std::move(*shared);
  listener_ = std::move(listener);
  take_seat();
  return listener_.valid() ? poller_.add(listener_.get(), EPOLLIN, 0) : Status{};
}

Status JobBudget::open_doorbell() {
  doorbell_ = unix_socket(SOCK_DGRAM);
  if (!doorbell_.valid() || bind(doorbell_.get(), address_.get(), sizeof(sa_family_t)) != 0) {
    return system_failure("create a socket for FARHEAP_JOB_LOCAL");
  }
  return poller_.add(doorbell_.get(), EPOLLIN, 0);
}

void JobBudget::take_seat() {
  for (seat_ = 0; seat_ < Ledger::kMaxSeats; ++seat_) {
    if (!set_lock(shared_.file.get(), seat_, F_WRLCK)) continue;
    const SocketAddress address = local_address(doorbell_.get());
    std::uint64_t name = 0;
    std::memcpy(&name, reinterpret_cast<const sockaddr_un*>(address.get())->sun_path + 1, kDoorbellNameBytes);
    ledger().seats[seat_].doorbell = name;
    member_.emplace(ledger(), seat_, budget_bytes_, inherited_bytes_);
    return;
  }
  warn_once(
      format_text("FARHEAP_JOB_LOCAL is shared by at most %zu processes; this one keeps %s until one ends",
                  Ledger::kMaxSeats, format_size(kMinLocalBytes).c_str()));
}

void JobBudget::step(const MemoryUse& use, Instant now) {
  if (!shared_.file.valid()) {
    if (const Status status = call_.valid() ? take_answer() : found_or_call(); !status.ok()) {
      warn_once(status.message());
    }
  } else if (!member_) {
    take_seat();
  }
  admit_callers();
  char ring_byte = 0;
  for (std::size_t count = 0; doorbell_.valid() && count < kMaxRingsPerStep; ++count) {
    if (recv(doorbell_.get(), &ring_byte, 1, MSG_DONTWAIT) < 0) break;
  }
  if (!member_) return;

  clear_a_few_dead();
  for (const std::size_t debtor : member_->step(use, now)) {
    if (!clear_if_dead(debtor)) ring(debtor);
  }
  const bool is_newcomer = use.faults == 0;  // Those that were here first need not all say it too.
  if (member_->overcrowded() && is_newcomer) {
    warn_once("this job has too many processes for its FARHEAP_JOB_LOCAL of " + format_size(budget_bytes_) +
              ", since each keeps at least " + format_size(kMinLocalBytes) + "; raise it, or run fewer");
  }
}

void JobBudget::admit_callers() {
  for (std::size_t count = 0; listener_.valid() && count < kMaxCallersPerStep; ++count) {
    const Descriptor caller = accept_from(listener_.get());
    if (!caller.valid()) return;
    if (!peer_is(caller.get(), user_)) continue;
    // Lent, not copied: closing any descriptor of the ledger would unlock our seat.
    std::array<Descriptor, 2> lent = {Descriptor{shared_.file.get()}, Descriptor{listener_.get()}};
    send_with_descriptors(caller.get(), std::array<std::byte, 1>{}, lent);
    for (Descriptor& descriptor : lent) descriptor.release();
  }
}

bool JobBudget::clear_if_dead(std::size_t seat) {
  if (seat == seat_ || !set_lock(shared_.file.get(), seat, F_WRLCK)) return false;
  ledger().seats[seat].held_bytes = 0;
  set_lock(shared_.file.get(), seat, F_UNLCK);
  return true;
}

void JobBudget::clear_a_few_dead() {
  std::size_t found_alive = 0;
  for (std::size_t count = 0; count < Ledger::kMaxSeats && found_alive < kSeatsCheckedPerStep; ++count) {
    const std::size_t seat = next_to_check_++ % Ledger::kMaxSeats;
    if (ledger().seats[seat].held_bytes != 0 && !clear_if_dead(seat)) ++found_alive;
  }
}

void JobBudget::ring(std::size_t seat) const {
  const std::uint64_t name = ledger().seats[seat].doorbell;
  const SocketAddress address = abstract_address({reinterpret_cast<const char*>(&name), kDoorbellNameBytes});
  sendto(doorbell_.get(), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL, address.get(), address.length);
}

void JobBudget::warn_once(const std::string& message) {
  if (!std::exchange(warned_, true)) log_line("%s", message.c_str());
}

}  // namespace farheap

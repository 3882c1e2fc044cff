#include "preload/runtime/control_loop.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <poll.h>

#include "preload/guest/messages.h"
#include "preload/guest/raw.h"
#include "preload/runtime/credentials.h"
#include "transport/host/userfaultfd_access.h"
#include "transport/os/clock.h"
#include "transport/os/system_error.h"

namespace farheap {
namespace {

std::vector<int> release_all(std::span<Descriptor> descriptors) {
  std::vector<int> numbers;
  for (Descriptor& descriptor : descriptors) numbers.push_back(descriptor.release());
  return numbers;
}

}  // namespace

Status ControlLoop::start(const BlockedSignals& blocked) {
  starting_.store(1, std::memory_order_relaxed);
  if (!thread_.start("farheap-control", enter, this)) return system_failure("start a thread");
  blocked.wait_while(starting_, 1);
  if (!start_status_.ok()) thread_.join();
  return start_status_;
}

void ControlLoop::enter(void* self) {
  auto& loop = *static_cast<ControlLoop*>(self);
  Status status = take_own_table();
  if (status.ok()) status = loop.remote_ == nullptr ? loop.set_up() : loop.set_up_in_child();
  if (status.ok()) status = loop.start_pager();
  loop.start_status_ = status;
  loop.starting_.store(0, std::memory_order_release);  // To the acquire in wait_while().
  futex_wake_all(loop.starting_);
  if (!status.ok()) return;
  for (;;) loop.turn();
}

Status ControlLoop::take_own_table() {
  if (raw::with_errno(raw::call(SYS_close_range, 0, ~0U, CLOSE_RANGE_UNSHARE)) != 0) {
    return system_failure("get a descriptor table of our own, which takes Linux 5.9 or later");
  }
  // Libraries write to standard error unasked, and that must not reach a node.
  for (int standard = 0; standard < 3; ++standard) raw::call(SYS_epoll_create1, O_CLOEXEC);
  messages::begin_own_table();
  return {};
}

Status ControlLoop::set_up() {
  proc_.reset(::open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC));
  device_.reset(::open(kUserfaultfdDevice, O_RDWR | O_CLOEXEC));
  log_.reset(messages::open_log());
  Result<std::unique_ptr<Observer>> observer =
      Observer::create(configuration_.settings, configuration_.command);
  if (!observer.ok()) return observer.status();
  observer_ = std::move(*observer);
  Result<std::unique_ptr<Remote>> remote =
      Remote::create({.settings = &configuration_.settings,
                      .fingerprint_key = &pager_.key(),
                      .counters = &observer_->counters().remote,
                      .command_path = find_farheap_command(configuration_),
                      .client_name = configuration_.command});
  if (!remote.ok()) return remote.status();
  remote_ = std::move(*remote);
  return {};
}

Status ControlLoop::set_up_in_child() {
  errands_.resume_in_child();
  doorbell_.release();
  Result<std::vector<Descriptor>> parcel = door_->collect();
  if (!parcel.ok()) return parcel.status();
  std::span<Descriptor> left = *parcel;
  for (Descriptor* own : {&proc_, &device_, &log_}) {
    if (own->release() < 0) continue;
    *own = std::move(left.front());
    left = left.subspan(1);
  }
  if (Status status = observer_->resume_in_child(release_all(left.first(observer_descriptors_)));
      !status.ok()) {
    return status;
  }
  return remote_->resume_in_child(release_all(left.subspan(observer_descriptors_)),
                                  observer_->counters().remote);
}

Status ControlLoop::start_pager() {
  messages::use_log(log_.get());
  errands_.doorbell().claim();
  Result<Descriptor> doorbell = Doorbell::open();
  if (!doorbell.ok()) return doorbell.status();
  doorbell_ = std::move(*doorbell);
  Result<ForkDoor> door = ForkDoor::create();
  if (!door.ok()) return door.status();
  door_.emplace(std::move(*door));
  Result<Userfaultfd> faults = Userfaultfd::open(device_.get());
  if (!faults.ok()) return faults.status();
  if (Status status = ProcessMemory::check_route(*faults, configuration_.settings.eviction); !status.ok())
    return status;

  remote_due_ = observer_due_ = {};
  limit_bytes_ = observer_->limit_bytes();
  Status status = pager_.start({std::move(*faults), proc_.get(), doorbell_.get(), *remote_,
                                observer_->counters().paging, errands_.doorbell()},
                               limit_bytes_);
  if (status.ok()) observer_->count_cpu_of(pager_.cpu_clock());
  return status;
}

void ControlLoop::turn() {
  enum Source : std::uint8_t { kDoorbell, kRemote, kObserver, kDoor, kSources };
  std::array<pollfd, kSources> sources{{{.fd = doorbell_.get(), .events = POLLIN},
                                        {.fd = remote_->control_descriptor(), .events = POLLIN},
                                        {.fd = observer_->descriptor(), .events = POLLIN},
                                        {.fd = door_->descriptor(), .events = POLLIN}}};
  Doorbell::keep_blocked();
  errands_.doorbell().expect_ring();
  const auto observer_is_behind = [this] { return observer_due_ == kNever && pager_.has_been_active(); };
  const Instant due =
      errands_.has_mail() || observer_is_behind() ? Instant{} : std::min(remote_due_, observer_due_);
  timespec left = time_until(due);
  raw::call(SYS_ppoll, sources.data(), sources.size(), due == kNever ? nullptr : &left, nullptr, 0);
  errands_.doorbell().woke();
  if (sources[kDoorbell].revents != 0) Doorbell::clear(doorbell_.get());

  if (sources[kDoor].revents != 0 && door_->serve()) {
    parcel_waiting_.store(0, std::memory_order_relaxed);
    futex_wake_all(parcel_waiting_);
  }
  const Instant now = monotonic_now();
  if (sources[kRemote].revents != 0 || now >= remote_due_) remote_due_ = remote_->control_step();
  if (sources[kObserver].revents != 0 || now >= observer_due_ || observer_is_behind()) {
    pager_.watch_for_activity();
    observer_due_ = observer_->step(now);
    if (std::exchange(limit_bytes_, observer_->limit_bytes()) != observer_->limit_bytes())
      pager_.set_limit(limit_bytes_);
  }
  errands_.for_each([this](Mailbox<Errand>::Ticket ticket, Errand errand) { serve(ticket, errand); });
}

void ControlLoop::serve(Mailbox<Errand>::Ticket ticket, Errand errand) {
  remote_due_ = {};
  switch (errand.kind) {
    case Errand::Kind::kAcquire: remote_->acquire(); break;
    case Errand::Kind::kFollowCredentials: credentials::follow(); break;
    case Errand::Kind::kFollowNetwork: door_->open_in_network_of(proc_.get(), errand.task); break;
    case Errand::Kind::kReportAndLeave: observer_->write_report(); [[fallthrough]];
    case Errand::Kind::kLeave: remote_->set_leaving(true); break;
    case Errand::Kind::kStay: remote_->set_leaving(false); break;
    case Errand::Kind::kPrepareFork: stand_by_for_fork(ticket); return pager_.thaw();
  }
  errands_.answer(ticket, 0);
}

void ControlLoop::stand_by_for_fork(Mailbox<Errand>::Ticket ticket) {
  if (const Status status = prepare_fork(); !status.ok()) {
    log_line("fork fails with EAGAIN: %s", status.message().c_str());
    return errands_.answer(ticket, -EAGAIN);
  }
  forking_.store(1, std::memory_order_relaxed);
  parcel_waiting_.store(door_->holds_parcel() ? 1 : 0, std::memory_order_relaxed);
  errands_.answer(ticket, 0);
  while (forking_.load(std::memory_order_acquire) != 0) futex_wait(forking_, 1);
  remote_->resume_in_parent();
}

Status ControlLoop::prepare_fork() {
  door_->withdraw();
  if (const Result<Userfaultfd> trial = Userfaultfd::open(device_.get()); !trial.ok()) return trial.status();
  std::vector<int> shared = observer_->descriptors_for_child();
  observer_descriptors_ = shared.size();
  for (const Descriptor* own : {&log_, &device_, &proc_}) {
    if (own->valid()) shared.insert(shared.begin(), own->get());
  }
  std::vector<Descriptor> parcel;
  for (const int number : shared) {
    Result<Descriptor> copy = duplicate(number);
    if (!copy.ok()) return copy.status();
    parcel.push_back(std::move(*copy));
  }
  const Result<std::vector<int>> sessions = remote_->prepare_fork();
  if (!sessions.ok()) return sessions.status();
  for (const int number : *sessions) parcel.emplace_back(number);
  Status status = door_->offer(std::move(parcel));
  if (!status.ok()) remote_->resume_in_parent();
  return status;
}

void ControlLoop::end_fork() {
  forking_.store(0, std::memory_order_release);  // To the acquire in stand_by_for_fork().
  futex_wake_all(forking_);
}

void ControlLoop::await_child(const BlockedSignals& blocked) const {
  blocked.wait_while(parcel_waiting_, 1, deadline_in(ForkDoor::kPatience));
}

}  // namespace farheap

// The control thread: all of farheap's work that may block. It makes the descriptor table that our
// threads share, opens what they need, starts the pager, and then looks after the nodes, the statistics
// and fork.
#pragma once

#include <memory>
#include <optional>

#include "preload/guest/mailbox.h"
#include "preload/guest/own_thread.h"
#include "preload/observe/observer.h"
#include "preload/runtime/configuration.h"
#include "preload/runtime/fork_door.h"
#include "preload/runtime/pager_loop.h"
#include "transport/client/remote.h"

namespace farheap {

struct Errand {
  enum class Kind : std::uint8_t {
    kAcquire,
    kFollowCredentials,
    kFollowNetwork,  // Of the thread or process `task`.
    kPrepareFork,    // Thaws the frozen pager: at once on failure, else after `end_fork`.
    kReportAndLeave,
    kLeave,
    kStay,
  };
  Kind kind = Kind::kAcquire;
  pid_t task = 0;
};

// The public functions are for the program's threads.
class ControlLoop {
 public:
  ControlLoop(const Configuration& configuration, PagerLoop& pager)
      : configuration_(configuration), pager_(pager) {}
  bool prepare() { return thread_.prepare(); }

  // Returns once the pager runs, or has failed to. Again in each fork child.
  Status start(const BlockedSignals& blocked);

  long run(Errand errand, const BlockedSignals& blocked) { return errands_.call(errand, blocked); }
  void end_fork();
  // Until the child has its descriptors, after which it no longer needs this process.
  void await_child(const BlockedSignals& blocked) const;

  const Counters& counters() const { return observer_->counters(); }

 private:
  static void enter(void* self);
  static Status take_own_table();
  Status set_up();
  Status set_up_in_child();
  Status start_pager();

  void turn();
  void serve(Mailbox<Errand>::Ticket ticket, Errand errand);
  void stand_by_for_fork(Mailbox<Errand>::Ticket ticket);
  Status prepare_fork();

  const Configuration& configuration_;
  PagerLoop& pager_;
  OwnThread thread_;
  Mailbox<Errand> errands_;
  FutexWord starting_{0};
  Status start_status_;
  FutexWord forking_{0};
  FutexWord parcel_waiting_{0};

  // Any of these three may be missing. A fork child gets them, since it may not be able to open them.
  Descriptor proc_;
  Descriptor device_;
  Descriptor log_;
  std::size_t observer_descriptors_ = 0;  // In the latest parcel.
  Descriptor doorbell_;
  std::optional<ForkDoor> door_;
  std::unique_ptr<Observer> observer_;
  std::unique_ptr<Remote> remote_;
  std::uint64_t limit_bytes_ = 0;
  Instant remote_due_{};
  Instant observer_due_{};
};

}  // namespace farheap

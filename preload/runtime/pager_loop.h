// The pager's thread: reads faults, serves requests about the address space, steps the pager and sleeps.
// It touches no paged memory and takes no lock that a thread of the program can hold while it faults.
#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "core/paging/pager.h"
#include "core/paging/policy/spin_gauge.h"
#include "preload/guest/mailbox.h"
#include "preload/guest/own_thread.h"
#include "preload/kernel/process_memory.h"
#include "preload/runtime/crew_threads.h"
#include "preload/space/address_space.h"
#include "transport/client/remote.h"
#include "transport/os/mapping.h"

namespace farheap {

class PagerLoop final : Clock {
 public:
  // What the control thread opens for it, in each process anew.
  struct Equipment {
    Userfaultfd faults;
    int proc = -1;
    int doorbell = -1;
    Remote& remote;
    PagingCounters& counters;
    Doorbell& control;
  };

  // On a thread of the program.
  PagerLoop(const Settings& settings, AddressSpace& space);
  bool prepare() { return thread_.prepare(); }

  // On the control thread, also in a fork child. When it returns, all managed memory is watched.
  Status start(Equipment equipment, std::uint64_t limit_bytes);
  clockid_t cpu_clock() const { return thread_.cpu_clock(); }
  const FingerprintKey& key() const { return key_; }

  // Any thread.
  Mailbox<Request>& requests() { return requests_; }
  void set_limit(std::uint64_t bytes);
  // Has the control thread rung when the pager next does something.
  void watch_for_activity() { activity_wanted_.store(true, std::memory_order_relaxed); }
  bool has_been_active() const { return !activity_wanted_.load(std::memory_order_relaxed); }
  // Ends what Request::kFreeze began.
  void thaw();

 private:
  Instant now() override;
  Status map_frames();

  static void enter(void* self);
  void turn();
  bool read_faults();
  bool serve_requests();
  void idle();
  bool spin(Instant end);
  void sleep(bool for_faults, Instant deadline);

  void freeze(Mailbox<Request>::Ticket ticket, pid_t forking_thread);
  void drain();

  const Settings& settings_;
  AddressSpace& space_;
  FingerprintKey key_;
  Mailbox<Request> requests_;
  CrewThreads crew_;
  OwnThread thread_;
  Mapping frames_;
  std::optional<ProcessMemory> memory_;
  std::optional<Pager> pager_;
  Remote* remote_ = nullptr;
  PagingCounters* counters_ = nullptr;
  Doorbell* control_ = nullptr;
  int doorbell_ = -1;
  SpinGauge spin_gauge_;
  bool may_spin_ = usable_cores() > 1;

  std::atomic<std::uint64_t> new_limit_bytes_{0};
  std::atomic<bool> activity_wanted_{false};
  std::atomic<bool> frozen_{false};
};

}  // namespace farheap

// Requests from the program's threads to one of ours, with no descriptor in the program's table and no
// lock. Any thread may `call`; one serves.
#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

#include "preload/guest/sync.h"
#include "transport/os/descriptor.h"

namespace farheap {

// Wakes one of our threads by a signal that it keeps blocked and reads from a descriptor. The number is
// the one that glibc reserves for cancellation, so no program sends it to the process as a whole.
class Doorbell {
 public:
  // Readable while the thread that polls it has been rung. One serves all our threads.
  static Result<Descriptor> open();
  static void clear(int descriptor);
  // After calling a library: glibc unblocks the signal for whoever sets a whole mask.
  static void keep_blocked();

  // On the thread that is to be woken.
  void claim();

  // Follows a change that the thread must see. Costs nothing while it is awake.
  void ring();

  // The thread calls this, then looks once more for work, then sleeps.
  void expect_ring() {
    asleep_.store(true, std::memory_order_release);
    std::atomic_thread_fence(std::memory_order_seq_cst);  // With the one in ring(), one side sees the other.
  }
  void woke() { asleep_.store(false, std::memory_order_relaxed); }

 private:
  std::atomic<bool> asleep_{false};
  pid_t process_ = 0;
  pid_t thread_ = 0;
};

template <typename Request>
class Mailbox {
 public:
  using Ticket = unsigned;

  Doorbell& doorbell() { return doorbell_; }

  // Waits for the answer.
  long call(const Request& request, const BlockedSignals& blocked) {
    const Ticket ticket = claim_slot(blocked);
    Slot& slot = slots_[ticket];
    slot.request = request;
    slot.answered.store(0, std::memory_order_relaxed);
    posted_.fetch_or(bit(ticket), std::memory_order_release);  // Publishes the slot to for_each().
    doorbell_.ring();
    blocked.wait_while(slot.answered, 0);
    const long result = slot.result;
    // Hands the slot to the acquire in claim_slot().
    if (taken_.fetch_and(~bit(ticket), std::memory_order_release) == kAllTaken) futex_wake_all(taken_);
    return result;
  }

  bool has_mail() const { return posted_.load(std::memory_order_relaxed) != 0; }

  // Calls `serve(ticket, request)` for each unanswered request. It may leave one for a later time.
  template <typename Serve>
  void for_each(Serve serve) {
    if (has_mail()) open_ |= posted_.exchange(0, std::memory_order_acquire);
    for (std::uint32_t left = open_; left != 0; left &= left - 1) {
      const auto ticket = static_cast<Ticket>(std::countr_zero(left));
      serve(ticket, slots_[ticket].request);
    }
  }
  bool has_unanswered() const { return open_ != 0; }

  void answer(Ticket ticket, long result) {
    open_ &= ~bit(ticket);
    slots_[ticket].result = result;
    slots_[ticket].answered.store(1, std::memory_order_release);  // To the acquire in wait_while().
    futex_wake_all(slots_[ticket].answered);
  }

  // The callers do not exist in a fork child.
  void resume_in_child() {
    taken_.store(0, std::memory_order_relaxed);
    posted_.store(0, std::memory_order_relaxed);
    open_ = 0;
    doorbell_.woke();
  }

 private:
  static constexpr std::uint32_t kAllTaken = UINT32_MAX;
  static constexpr std::uint32_t bit(Ticket ticket) { return std::uint32_t{1} << ticket; }

  // Here, since the caller's stack may be paged.
  struct Slot {
    Request request{};
    long result = 0;
    FutexWord answered{0};
  };

  Ticket claim_slot(const BlockedSignals& blocked) {
    for (std::uint32_t taken = taken_.load(std::memory_order_relaxed);;) {
      if (taken == kAllTaken) {
        blocked.wait_while(taken_, kAllTaken);
        taken = taken_.load(std::memory_order_relaxed);
        continue;
      }
      const auto ticket = static_cast<Ticket>(std::countr_one(taken));
      if (taken_.compare_exchange_weak(taken, taken | bit(ticket), std::memory_order_acquire)) return ticket;
    }
  }

  std::array<Slot, 32> slots_;
  FutexWord taken_{0};
  std::atomic<std::uint32_t> posted_{0};
  std::uint32_t open_ = 0;
  Doorbell doorbell_;
};

}  // namespace farheap

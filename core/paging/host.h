// What the pager needs from the machine: the program's memory, spare threads and the time.
// The preloaded library answers with userfaultfd, the simulator with a model.
#pragma once

#include <atomic>
#include <cstddef>
#include <span>

#include "core/base/units.h"
#include "core/paging/table/page.h"

namespace farheap {

enum class Taken : std::uint8_t {
  kOut,      // The page is absent, and its last contents are in the frame.
  kHole,     // It was absent already.
  kRefused,  // It is pinned or locked, and stays.
};

class Memory {
 public:
  virtual ~Memory() = default;

  // Makes absent pages present with a copy of `frames`, or with zeros if that is null. Leaves present
  // pages as they are. Wakes every thread that waits in `pages`. Jobs may call it, on any thread.
  virtual void install(PageRange pages, const std::byte* frames) = 0;

  // Lets the threads that wait for a page try again.
  virtual void wake(Page page) = 0;

  // Takes pages out, losing no concurrent write, into frames that are unused since `vacate`.
  virtual void take(PageRange pages, std::byte* frames, std::span<Taken> outcomes) = 0;

  // Gives up the memory behind frames that `take` filled.
  virtual void vacate(std::span<std::byte> frames) = 0;

  // False while taking any page out could lose data.
  virtual bool can_take() = 0;
};

// Work that touches none of the pager's state.
class Job {
 public:
  virtual ~Job() = default;

  void begin() { done_.store(false, std::memory_order_relaxed); }
  void run() {
    work();
    done_.store(true, std::memory_order_release);  // Hands the job back to the acquire in done().
  }
  bool done() const { return done_.load(std::memory_order_acquire); }

 private:
  virtual void work() = 0;

  std::atomic<bool> done_{false};
};

class Crew {
 public:
  virtual ~Crew() = default;

  // Runs the job now, or soon on another thread, after which the pager gets a step. `pages` is its size.
  virtual void start(Job& job, std::size_t pages) = 0;
};

// Where a tracer can watch the pager.
class Probes {
 public:
  virtual void fault(Page page) const = 0;
  virtual void fetch(Page page) const = 0;
  virtual void prefetch(Page first, std::size_t pages) const = 0;
  virtual void evict(PageRange run) const = 0;

 protected:
  ~Probes() = default;  // Trivial, so that one can be a global.
};

class Clock {
 public:
  virtual ~Clock() = default;
  virtual Instant now() = 0;
};

}  // namespace farheap

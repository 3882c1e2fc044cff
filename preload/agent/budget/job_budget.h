// One budget for all the pager threads of a job. Each brings its own processes' claims, and they are weighed
// with those that the others last brought. It reads the job's caps as often as that needs and no more. Any
// pager thread may call it.
#pragma once

#include <mutex>
#include <span>
#include <vector>

#include "core/budget/budget.h"
#include "core/settings/settings.h"
#include "core/stats/published.h"
#include "transport/host/memory_cap.h"
#include "transport/os/poller.h"

namespace farheap {

class JobBudget {
 public:
  struct Claims {
    std::vector<MemoryUse> uses;
    std::uint64_t shared_bytes = 0;  // How much more memory writes to what fork has shared could take.
    bool have_changed = true;        // They are not those of the same processes as last time.
  };

  // One thread's part.
  struct Plan {
    bool must_throttle(std::uint64_t more_shared_bytes) const;

    std::vector<std::uint64_t> limit_bytes;
    std::int64_t free_pages = 0;         // What its processes may grow by before it plans again.
    std::int64_t tier_growth_bytes = 0;  // And its tier. If this is negative, the tier must shrink.
    std::int64_t cap_room_bytes = INT64_MAX;
    std::uint64_t shared_bytes = 0;  // Of the whole job.
    Duration good_for{};
    bool has_news = false;  // Memory that we do not page has grown. Whoever reads this clears it.
  };

  JobBudget(const Settings& settings, PublishedJob& published);

  // Whether the processes' limits depend on each other, short of the host's running out.
  bool is_tight() const { return is_tight_; }
  // The tightest cap, or the job's own limit.
  std::uint64_t most_bytes() const { return most_bytes_; }

  // For the next thread, by index. `wakeup` is signalled when another's plan means that it must plan too.
  void add_thread(const Wakeup& wakeup);
  bool has_asked(std::size_t thread);
  void plan(std::size_t thread, Instant now, const Claims& claims, Plan& plan);

 private:
  struct Seat {
    const Wakeup* wakeup = nullptr;
    Claims claims;
    Plan latest;
    std::vector<std::uint64_t> limits_in_force;
    bool is_throttling = false;
    bool has_taken_latest = true;
    Instant planned_at{};
  };

  void plan_for_all(Instant now);
  bool note_other_memory();
  static bool must_act(const Seat& seat);

  PublishedJob& published_;
  bool is_tight_;
  std::uint64_t most_bytes_;

  std::mutex mutex_;
  std::vector<MemoryCap> caps_;
  std::vector<CapReading> readings_;
  Budget budget_;
  std::vector<Seat> seats_;
  std::vector<MemoryUse> uses_;
  Instant planned_at_{};
  std::int64_t least_other_bytes_ = INT64_MAX / 2;
};

}  // namespace farheap

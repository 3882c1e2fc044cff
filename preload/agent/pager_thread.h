// A thread that serves some families of the job's processes, and waits for none of them. It has a store,
// sessions and channels of its own, and shares only the budget and the messenger with the others.
#pragma once

#include <sched.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "core/paging/policy/spin_gauge.h"
#include "preload/agent/budget/job_budget.h"
#include "preload/agent/processes/process.h"
#include "transport/client/remote.h"

namespace farheap {

class PagerThread final : JobContext {
 public:
  struct Setup {
    std::size_t index = 0;
    JobCommons& commons;
    JobBudget& budget;
    const Settings& settings;
    std::string client_name;
    const Wakeup& closed;  // Signalled when one of its processes has.
  };

  // It runs until the agent exits.
  static Result<PagerThread*> start(const Setup& setup);

  // Any other thread: runs `action` between two turns, and returns its result. The rest is for that alone.
  template <typename Action>
  auto visit(Action action) {
    visitors_.fetch_add(1, std::memory_order_relaxed);
    const std::lock_guard lock{mutex_};
    visitors_.fetch_sub(1, std::memory_order_relaxed);
    return action();
  }

  std::size_t open_processes() const;
  Result<Process*> add_first_of(std::shared_ptr<Family> family);
  // Null if none of its processes has it. One that has gets a turn.
  Process* holder_of(const Ticket& ticket);
  // For a process that has made an exec that no wrapper saw.
  void end_program(pid_t pid);
  void set_cores(const cpu_set_t& cores) {
    new_cores_ = cores;
    wakeup_.signal();
  }
  // Lets go of its processes and its nodes, and takes no more turns. `has_left` is then true within 200 ms.
  void leave() {
    is_leaving_ = true;
    wakeup_.signal();
  }
  bool has_left() const { return has_left_.load(std::memory_order_acquire); }

 private:
  struct Member {
    std::unique_ptr<Process> process;
    bool is_active = false;
    bool is_closed = false;      // And the job has been told.
    std::uint64_t activity = 0;  // When processor time was last shared out.
  };

  PagerThread(const Setup& setup, Poller own_poller, Wakeup wakeup, Mapping frames,
              std::unique_ptr<Remote> remote);

  Instant now() override;
  Result<Process*> add_child_of(const Process& parent) override { return add(parent.family(), &parent); }
  bool must_throttle(std::uint64_t more_shared_bytes) const override {
    return plan_.must_throttle(more_shared_bytes);
  }
  bool has_room_for(std::uint64_t bytes) const override {
    return plan_.cap_room_bytes >= static_cast<std::int64_t>(bytes) || bytes == 0;
  }
  void on_claims_changed() override;
  void plan_now() override;
  std::uint64_t share_out_cpu_time() override;

  void run();
  void let_visitors_in();
  bool turn();
  bool take_events();
  void activate(Member& member);
  void retire_idle(Instant now);
  void keep_house(Instant now);
  void plan();
  void choose_audience();
  void search_ahead();
  void idle();
  Result<Process*> add(std::shared_ptr<Family> family, const Process* parent);
  template <typename Visit>
  void for_each_served(Visit visit);

  std::size_t index_;
  JobBudget& budget_;
  const Wakeup& closed_;
  Wakeup wakeup_;
  Mapping frames_;
  std::unique_ptr<Remote> remote_;
  Team team_;
  Thread thread_;

  std::mutex mutex_;  // The thread holds it, except while it sleeps or lets a visitor in.
  std::atomic<unsigned> visitors_{0};
  std::atomic<bool> has_left_{false};
  bool is_leaving_ = false;
  std::optional<cpu_set_t> new_cores_;

  std::map<std::uint64_t, Member> members_;
  std::vector<std::uint64_t> active_;
  std::uint64_t last_id_ = 0;
  std::uint64_t last_faulter_ = 0;

  JobBudget::Claims claims_;
  JobBudget::Plan plan_;
  Instant last_plan_;
  Instant next_plan_ = kNever;
  Instant next_tick_ = kNever;
  Instant next_second_;
  Instant next_turn_ = kNever;
  bool has_worked_since_plan_ = false;
  bool has_worked_ = false;  // Since the last sleep.
  bool has_changed_limits_ = false;
  bool has_fault_event_ = false;
  unsigned quiet_ticks_ = 0;

  SpinGauge spin_gauge_;
  bool may_spin_ = false;
};

}  // namespace farheap

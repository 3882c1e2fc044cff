// The agent's pager thread. It serves every process of the job, and waits for none of them: job.cpp has its
// loop and the budget, admission.cpp how processes come in.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "core/paging/policy/spin_gauge.h"
#include "preload/agent/budget/cap_watch.h"
#include "preload/agent/processes/process.h"
#include "transport/client/remote.h"

namespace farheap {

class Job final : JobContext {
 public:
  // With bad settings it only tells whoever calls. It ends the agent once no process is left.
  [[noreturn]] static void serve(Descriptor listener, const Result<Settings>& settings);

 private:
  static constexpr std::size_t kMaxProcesses = 16384;

  struct Member {
    std::unique_ptr<Process> process;
    bool is_active = false;
    std::uint64_t activity = 0;  // When processor time was last shared out.
  };

  Job(Poller own_poller, SharedFile own_statistics, Descriptor listener, const Result<Settings>& settings);

  Instant now() override;
  Result<Process*> add_child_of(const Process& parent) override { return add(parent.family(), &parent); }
  bool must_throttle(std::uint64_t more_shared_bytes) const override;
  bool has_room_for(std::uint64_t bytes) const override {
    return cap_room_bytes_ >= static_cast<std::int64_t>(bytes) || bytes == 0;
  }
  void on_claims_changed() override;
  void plan_now() override;
  std::uint64_t share_out_cpu_time() override;

  // job.cpp
  PublishedJob& shown() { return *reinterpret_cast<PublishedJob*>(statistics.mapping.data()); }
  bool turn();
  bool take_events();
  void activate(Member& member);
  void retire_idle(Instant now);
  void keep_house(Instant now);
  void choose_audience();
  void idle();
  bool is_over(Instant now) const;
  [[noreturn]] void end();
  template <typename Visit>
  void for_each_served(Visit visit);

  // admission.cpp
  Status connect(const std::string& client_name);
  void accept_callers(int listener);
  void hear_caller(std::uint64_t id);
  Status admit(FirstHello& introduction, std::size_t size, Watched& socket, Descriptor passed);
  Result<Process*> add_first_of_family(Profile& profile, const ProcessView& view);
  Result<Process*> add(std::shared_ptr<Family> family, const Process* parent);

  Result<Settings> settings_;
  Watched listener_;
  Descriptor spare_;  // Given up for a moment to turn a caller away when no descriptor is left.
  std::map<std::uint64_t, Watched> callers_;
  Instant last_call_;
  Mapping frames_;
  std::unique_ptr<Remote> remote_;
  std::map<std::uint64_t, Member> members_;
  std::vector<std::uint64_t> active_;
  std::uint64_t last_id_ = 0;
  bool has_had_caller_ = false;

  CapWatch caps_;
  std::vector<MemoryUse> uses_;
  std::int64_t cap_room_bytes_ = INT64_MAX;
  std::int64_t granted_pages_ = 0;
  std::uint64_t shared_bytes_ = 0;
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
  std::uint64_t cpu_ns_ = 0;

  SpinGauge spin_gauge_;
  bool may_spin_;
};

}  // namespace farheap

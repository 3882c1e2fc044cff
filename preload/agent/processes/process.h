// One address space that the agent serves. process.cpp has its part in each turn, process_calls.cpp what its
// threads ask for, process_life.cpp how it begins and ends, and process_core.cpp what its crash leaves. For
// the pager's thread.
#pragma once

#include <memory>
#include <optional>

#include "core/budget/budget.h"
#include "preload/agent/budget/write_throttle.h"
#include "preload/agent/processes/address_space.h"
#include "preload/agent/stats/observer.h"
#include "preload/protocol/greeting.h"

namespace farheap {

// What a process has in common with those that it forks.
struct Family {
  Profile profile;
  FingerprintKey key;
  Destination log;
  Destination report;
};

class Process {
 public:
  // A fork child is made before it exists, and gets its pager when its parent has stood still.
  static Result<std::unique_ptr<Process>> create(JobContext& job, std::uint64_t id,
                                                 std::shared_ptr<Family> family, const Process* parent);
  Process(const Process&) = delete;
  ~Process();

  std::uint64_t id() const { return id_; }
  const std::shared_ptr<Family>& family() const { return family_; }
  bool has_ticket(const Ticket& ticket) const;
  // Sends the Offer to a helper that has said Hello.
  Status greet(Hello::Purpose purpose, Descriptor socket, ProcessView view);
  bool is_running_as(pid_t pid) const { return is_served() && view_.pid() == pid; }
  // By exit, by a signal, or by an exec that no wrapper saw.
  void on_program_ended();

  // Its part in each turn, as pager.h describes that. Each is true if it did something.
  void on_ready(Source source);
  bool request(Instant now);
  bool complete();
  bool search_ahead() { return is_served() && pager_->search_ahead(); }
  // Whether it needs more turns although nothing happens, and how soon.
  std::optional<Instant> next_turn(Instant now);
  bool has_work() { return pager_->is_waiting() || throttle_->is_waiting(); }
  bool is_open() const { return stage_ != Stage::kClosed; }
  // Before the agent lets go of the process, which would otherwise kill it.
  void disarm() const;
  bool is_over() const { return stage_ == Stage::kClosed && (!pager_ || pager_->is_quiet()); }

  bool is_served() const { return stage_ == Stage::kServed && !has_ended_; }
  MemoryUse use(Instant now);
  void set_limit(std::uint64_t bytes) { pager_->set_limit(bytes); }
  // How much more memory writes to what it inherited could take.
  std::uint64_t shared_bytes() const;
  void throttle(bool on);
  // Changes with its faults and evictions.
  std::uint64_t activity() const;
  Observer& observer() { return observer_; }
  // Looks for memory that has grown unannounced, and warns of what cannot be paged.
  void survey();
  // Often while the job is busy, and once more after that.
  void tick();
  void each_second();

 private:
  enum class Stage : std::uint8_t {
    kExpected,  // Its helper has yet to say Hello,
    kGreeted,   // or Ready.
    kServed,
    kDoomed,  // It cannot be served, and is being ended.
    kClosed,  // Only its transfers are left.
  };

  // What a parent knows of the fork that is under way.
  struct ForkRecord {
    std::optional<std::vector<PageRange>> installed{std::in_place};  // Since the snapshot, unless too many.
    // Inline calls changed these meanwhile, and nothing tells whether the child has them from before or
    // after.
    std::vector<PageRange> changed;
    RangeMap pending;
    Descriptor parents_block;
    std::atomic<std::uint32_t>* verdict = nullptr;  // In that block. Null once the parent is gone.
    bool is_void = false;
  };

  Process(JobContext& job, std::uint64_t id, std::shared_ptr<Family> family, SharedFile block,
          SharedFile statistics, const Process* parent);
  PagerParts parts();
  void become(Stage stage);

  // process.cpp
  void hear_helper();
  void take_requests();
  bool collect();
  bool take_faults();
  void choose_mode();

  // process_calls.cpp
  bool answer_doorbell(Instant now);
  void begin(const Call& call);
  std::optional<std::int64_t> finish(const Call& call, Instant now);
  std::optional<std::int64_t> finish_with_helper_idle(const Call& call, Instant now);
  std::optional<std::int64_t> prepare_fork(bool child_is_paged);
  void take_snapshot_for_child();
  void note_changes_for_child();
  bool has_said_all(Instant now) const;

  // process_life.cpp
  Status open_pipes();
  Status take_ready();
  void welcome();
  void follow_end(Instant now);
  bool child_may_come() const;
  void doom();
  void close();

  // process_core.cpp
  void note_surroundings();
  void begin_core();
  void end_core();

  JobContext& job_;
  std::uint64_t id_;
  std::shared_ptr<Family> family_;
  Ticket ticket_;
  Ticket core_mark_;
  CoreSite core_site_;
  Stage stage_ = Stage::kExpected;
  Instant stage_since_;
  ProcessView view_;
  Watched program_;
  ProcessMemory memory_;
  Observer observer_;
  std::optional<Pager> pager_;
  std::optional<AddressSpace> space_;
  std::optional<WriteThrottle> throttle_;

  Watched requests_;
  Descriptor requests_end_;
  std::array<Descriptor, 2> lifeline_;
  std::array<Descriptor, 2> tripwire_;

  std::array<bool, 2> rung_{};
  std::uint32_t calls_answered_ = 0;
  std::optional<Call> call_;
  Instant call_since_;
  bool has_unread_ = false;
  Instant retrying_since_ = kNever;

  std::shared_ptr<ForkRecord> birth_;
  std::shared_ptr<ForkRecord> fork_;
  std::vector<std::weak_ptr<ForkRecord>> expected_children_;
  Process* child_without_pager_ = nullptr;
  std::uint32_t forks_ = 0;
  std::uint64_t inherited_bytes_ = 0;

  // Each of these holds eviction back, and the last two bring pages home.
  bool is_starting_ = true;
  bool is_leaving_ = false;
  bool is_forking_ = false;
  bool is_recalled_ = false;
  bool is_going_home_ = false;

  bool is_fork_child_;
  bool is_returning_ = false;
  bool has_been_told_ = false;
  bool is_detached_ = false;
  bool has_ended_ = false;
  bool has_reported_ = false;
  bool has_been_signalled_ = false;
  Instant helper_gone_at_ = kNever;
  std::uint64_t activity_at_tick_ = 0;
  std::uint64_t faults_seen_ = 0;
  Instant last_fault_;
  std::uint32_t order_at_second_ = 0;
  unsigned seconds_on_order_ = 0;
  unsigned seconds_refused_ = 0;
};

}  // namespace farheap

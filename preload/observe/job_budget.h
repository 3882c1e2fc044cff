// Connects a process to the ledger of its job's FARHEAP_JOB_LOCAL. Control thread only.
//
// The ledger is a memfd. Every member also holds one listening socket, with an abstract name made from the
// job's id, and hands both to any process of the same user that connects. So there is no leader to lose,
// and nothing outlives the last member. A member locks the byte of the memfd that has its seat's number;
// the kernel unlocks it however the process ends, and then any other may clear the seat.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/budget/member.h"
#include "core/settings/settings.h"
#include "preload/observe/shared_file.h"
#include "transport/os/poller.h"
#include "transport/os/socket.h"

namespace farheap {

class JobBudget {
 public:
  // Adds its descriptors to `poller`; call `step` when one is ready.
  JobBudget(const Settings& settings, Poller& poller);

  // Finds the job's ledger, or founds it. If no member answers in a moment, the search goes on in `step`.
  Status join();

  // In a fork child, in place of `join`, with what `descriptors_for_child` gave in the parent.
  Status inherit(std::vector<Descriptor> descriptors, std::uint64_t inherited_bytes);
  std::vector<int> descriptors_for_child() const;

  // In a fork child, on the parent's object, whose descriptors are not the child's.
  void forget();

  void step(const MemoryUse& use, Instant now);

  // The least that there is, until it has a seat.
  std::uint64_t limit_bytes() const;
  bool in_transition() const { return !member_ || member_->in_transition(); }

 private:
  Ledger& ledger() const { return *reinterpret_cast<Ledger*>(shared_.mapping.data()); }

  Status found_or_call();
  Status take_answer();
  Status enter(Result<SharedFile> shared, Descriptor listener);
  Status open_doorbell();
  void take_seat();
  void admit_callers();
  bool clear_if_dead(std::size_t seat);
  void clear_a_few_dead();
  void ring(std::size_t seat) const;
  void warn_once(const std::string& message);

  std::uint64_t budget_bytes_;
  uid_t user_;
  SocketAddress address_;
  Poller& poller_;

  Descriptor call_;  // To a member that has yet to answer.
  Descriptor listener_;
  Descriptor doorbell_;
  SharedFile shared_;
  std::uint64_t inherited_bytes_ = 0;
  std::size_t seat_ = 0;
  std::optional<BudgetMember> member_;
  std::size_t next_to_check_ = 0;
  bool warned_ = false;
};

}  // namespace farheap

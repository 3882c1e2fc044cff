// The agent's main thread. It lets processes in, gives each family to a pager thread, and ends the agent
// after the last. job.cpp has its loop and its threads, admission.cpp how processes come in.
#pragma once

#include <sched.h>

#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "preload/agent/pager_thread.h"
#include "transport/host/cgroup.h"

namespace farheap {

class Job {
 public:
  // With bad settings it only tells whoever calls. It ends the agent once no process is left.
  [[noreturn]] static void serve(Descriptor listener, const Result<Settings>& settings);

 private:
  // In a network namespace that a family has entered.
  struct Listener {
    std::weak_ptr<Family> family;
    Watched socket;
  };

  Job(Poller poller, Wakeup closed, SharedFile statistics, Descriptor listener,
      const Result<Settings>& settings);

  // job.cpp
  bool turn();
  Result<PagerThread*> thread_for(const ProcessView& view, const std::string& client_name);
  std::size_t most_threads() const;
  bool may_add_pager_thread() const;
  [[noreturn]] void end();

  // admission.cpp
  void accept_callers(int listener);
  void hear_caller(std::uint64_t id);
  Status admit(FirstHello& introduction, std::size_t size, Watched& socket, Descriptor passed);
  Status admit_first_of_family(FirstHello& introduction, const ucred& peer, Watched& socket);
  Status listen_for(const std::shared_ptr<Family>& family, Descriptor socket);

  Poller poller_;
  Wakeup closed_;
  JobCommons commons_;
  Result<Settings> settings_;
  JobBudget budget_;
  std::vector<PagerThread*> threads_;
  cpu_set_t cores_{};  // All that any process of the job has been allowed.
  std::optional<std::size_t> cpu_quota_ = cpu_quota_of("/proc/self");

  Watched listener_;
  std::deque<Listener> other_listeners_;
  Descriptor spare_;  // Given up for a moment to turn a caller away when no descriptor is left.
  std::map<std::uint64_t, Watched> callers_;
  std::uint64_t last_caller_ = 0;
  Instant last_call_;
  bool has_had_caller_ = false;
};

}  // namespace farheap

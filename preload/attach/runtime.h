// The library's state, as the wrappers see it. For the program's threads, at any time: before
// constructors, in signal handlers and after `exit`.
//
// A process begins dormant, and only counts what it maps. Once that could matter it attaches to the job's
// agent, and stays so.
#pragma once

#include <optional>

#include "core/stats/counters.h"
#include "preload/attach/configuration.h"
#include "preload/attach/sandbox.h"
#include "preload/base/sync.h"
#include "preload/protocol/shared_block.h"

namespace farheap::runtime {

// Before `main`. Reads the settings, unless that has been done.
void configure();
// Null until then.
const Configuration* configuration();

// False where the wrappers should stand aside: in a program that is not paged.
bool is_managing();
// It was never meant to be.
bool is_excluded();
bool is_attached();
// Null unless attached.
const PagingCounters* counters();

// One thread at a time talks to the agent or changes a mapping through libc, and neither `fork` nor a signal
// handler comes between a system call and the call that reports it.
class Transaction {
 public:
  Transaction();
  Transaction(const Transaction&) = delete;
  ~Transaction();

  // The agent's answer, or zero if the process is not attached.
  std::int64_t call(const Call& request, std::span<const void* const> list = {}) const;
  // Until the end of the transaction, the helper keeps clear of mappings that might be replaced.
  void before_remapping() const;
  // Sooner, for a call that needs the helper.
  void after_remapping() const;
  // Noted for later while the process is dormant.
  void change_traits(PageRange pages, Traits set, Traits clear) const;

 private:
  BlockedSignals blocked_;
};

// One call by itself. It costs nothing unless the process is attached.
std::int64_t call(const Call& request);
// After mapping private writable memory. True if the process is attached, and so must announce it.
bool note_mapped(std::uint64_t bytes);
// While dormant, those that only we know of are noted for later.
void change_traits(PageRange pages, Traits set, Traits clear);
// Keeps these pages local, for the kernel or a fork child to use where no fault can be served.
void keep_local(PageRange pages);

// Before the program gives up privileges or its view of the host, without which it could not attach.
void acquire();
// Before the program installs a seccomp filter.
void enter_sandbox(const Sandbox& sandbox);
// Keeps the agent in reach of fork children in another network namespace: make one before the thread enters
// that, and call `follow` once it has.
class NetworkChange {
 public:
  explicit NetworkChange(bool is_coming);
  NetworkChange(const NetworkChange&) = delete;
  ~NetworkChange();
  void follow() const;

 private:
  long socket_ = -1;
};

// Before exit or exec, and after an exec that failed.
void leave(bool with_report);
void stay();

// One fork, of any kind. No page leaves from its construction until one of the two `finish` functions.
class Fork {
 public:
  // What the parent can still ask, once the fork is over.
  struct Receipt {
    // As the kernel's own result. A child that could not attach has ended, and this reaps it. With -ERESTART
    // another fork may do.
    long result_for(int child) const;

    std::optional<std::size_t> verdict;
  };

  Fork();
  // False if a child could not have its pages.
  bool is_prepared() const { return is_prepared_; }
  Receipt finish_in_parent(bool succeeded);
  // A child that cannot attach ends: quietly if its parent will report that as a failure to fork.
  void finish_in_child(bool parent_reports);

 private:
  Transaction transaction_;
  Receipt receipt_;
  Ticket ticket_{};
  bool is_prepared_ = true;
};

}  // namespace farheap::runtime

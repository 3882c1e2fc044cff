// The library's state, as the wrappers see it. For the program's threads, at any time: before
// constructors, in signal handlers and after `exit`.
//
// A process begins dormant, with only a list of its pageable mappings. When those pass half its limit it
// gets its threads, and keeps them.
#pragma once

#include <sys/types.h>

#include <cstdint>

#include "core/stats/counters.h"
#include "preload/guest/sync.h"
#include "preload/space/request.h"

namespace farheap::runtime {

// Before `main`. Reads the settings, unless that has been done.
void configure();

// Has libc equip our threads without starting them. That calls `malloc` and takes the dynamic linker's
// lock, so it cannot wait until the pager is needed where `malloc` is the program's own, or where another
// thread might be in `dlopen`.
void prepare_threads();

// False where the wrappers should stand aside: on our own threads, and in a program that is not paged.
bool is_managing();
// Also false for memory that is certainly not managed.
bool may_manage(PageRange pages);
bool is_paging();
// Null while dormant.
const Counters* counters();

// The result of the request's system call, as the kernel gives it.
long submit(const Request& request);

// Keeps `fork` and signal handlers from coming between a system call and the request that reports it.
class Transaction {
 public:
  Transaction();
  Transaction(const Transaction&) = delete;
  ~Transaction();

  long submit(const Request& request);
  const BlockedSignals& blocked() const { return blocked_; }

 private:
  BlockedSignals blocked_;
};

// Before the program gives up privileges or its view of the host.
void acquire();
void follow_credentials();
// After a thread has entered another network namespace.
void follow_network();

// Before exit or exec, and after an exec that failed.
void leave(bool with_report);
void stay();

// Before taking any lock for a fork. Looking up a node needs libc's locks, and may fault.
void connect_before_fork();

// One fork, of any kind. It is made between `prepare` and one of the two `finish` functions.
class Fork {
 public:
  // Stops the pager. The calling thread's own faults are still served.
  Fork();
  // False if the child could not have its pages.
  bool prepare();

  // `in_new_network` is the child's id, if it was given a network namespace of its own.
  void finish_in_parent(bool succeeded, pid_t in_new_network = 0);
  void finish_in_child();

 private:
  Transaction transaction_;
  bool prepared_ = false;
};

}  // namespace farheap::runtime

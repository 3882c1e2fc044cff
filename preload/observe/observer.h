// A paging process's face to the outside: live statistics, the report, changes of limit, the job's
// shared budget and advice. Only the control thread calls it. It starts no thread.
#pragma once

#include <ctime>
#include <memory>
#include <string>
#include <vector>

#include "core/base/status.h"
#include "core/base/units.h"
#include "core/settings/settings.h"
#include "core/stats/counters.h"

namespace farheap {

class Observer {
 public:
  // Makes the statistics visible, and opens what it could not open after setuid or chroot.
  static Result<std::unique_ptr<Observer>> create(const Settings& settings, const std::string& command);
  virtual ~Observer() = default;

  // At one address until `resume_in_child`.
  virtual Counters& counters() = 0;

  // Call `step` when `descriptor` is readable, at the time that it last returned, and when the pager
  // wakes from rest. While the counters stand still, it returns kNever.
  virtual int descriptor() const = 0;
  virtual Instant step(Instant now) = 0;

  // What the pager should keep to, as of the last `step`.
  virtual std::uint64_t limit_bytes() const = 0;

  // Counts a pager thread's processor time as ours, given its clock. A fork child starts with none.
  virtual void count_cpu_of(clockid_t thread_clock) = 0;

  // As the process ends: appends the report's line, if one was asked for, and gives any last warning.
  virtual void write_report() = 0;

  // The descriptors that a fork child needs. They stay the observer's.
  virtual std::vector<int> descriptors_for_child() = 0;

  // In the child, whose counters start from zero. Every descriptor number from the parent is void here,
  // and must be forgotten without being closed; `descriptors` stand for those above, in order.
  virtual Status resume_in_child(std::vector<int> descriptors) = 0;
};

}  // namespace farheap

// A process's face to the outside: live statistics, messages, advice and the report. For the pager's thread.
#pragma once

#include <memory>
#include <string>

#include "core/stats/advice.h"
#include "preload/agent/context.h"
#include "preload/agent/kernel/process_view.h"

namespace farheap {

class Observer {
 public:
  // A fork child passes its parent's, so as not to repeat its warnings.
  Observer(JobContext& job, SharedFile statistics, const std::string& command, const Observer* parent);

  PublishedStats& stats() const { return *reinterpret_cast<PublishedStats*>(statistics_.mapping.data()); }
  int statistics_file() const { return statistics_.file.get(); }

  // Once the process is known. `view` must outlive this.
  void begin(const ProcessView& view, Destination log, Destination report);
  const std::shared_ptr<const Voice>& voice() const { return voice_; }
  void say(const std::string& message) const;
  // The path of its standard error, for what is said after its end.
  void remember_errors(Descriptor path) { last_errors_ = {std::make_shared<Descriptor>(std::move(path))}; }

  void add_agent_cpu(std::uint64_t nanoseconds) { agent_cpu_ns_ += nanoseconds; }
  void update();
  // True if its anonymous memory outside the pager has grown since this was last true.
  bool has_more_unmanaged(std::string_view status);
  void advise();
  void write_report();

 private:
  Snapshot snapshot();

  JobContext& job_;
  SharedFile statistics_;
  const ProcessView* view_ = nullptr;
  std::shared_ptr<const Voice> voice_;
  Destination last_errors_;
  Destination report_;
  ThrashWatch thrash_;
  Unpageable unpageable_;
  std::uint64_t unmanaged_bytes_ =
      0;  // As last seen, since a process that was killed has nothing to look at.
  std::int64_t least_unmanaged_bytes_ = 0;
  std::uint64_t agent_cpu_ns_ = 0;
  bool warned_of_thrashing_ = false;
  bool warned_of_unmanaged_ = false;
};

}  // namespace farheap

// Collects what the processes of one job write to FARHEAP_REPORT, and sums it up.
#pragma once

#include <string>
#include <vector>

#include "core/settings/settings.h"
#include "core/stats/miss_curve.h"
#include "tools/cli/monitor/figures.h"
#include "transport/os/descriptor.h"

namespace farheap::cli {

struct Report {
  Snapshot snapshot;  // Without its distributions and nodes.
  Rates rates;
  std::vector<MissPoint> curve;
};

class ReportCollector {
 public:
  // Names the job in this process's environment. Without a report file of the user's, it also names one
  // there that exists only while this object does.
  static Result<ReportCollector> start(const Settings& settings);

  // Of the job's processes that have ended since `start`, the one that fetched most first. It waits up
  // to a second for lines that are still to be written.
  std::vector<Report> collect() const;

 private:
  Descriptor file_;
  off_t start_ = 0;
  std::string job_id_;
};

// A short account of a run, in whole lines.
std::string summarize(const std::vector<Report>& reports);

}  // namespace farheap::cli

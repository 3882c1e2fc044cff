// A process's published statistics, and the pipe on which `farheap limit` reaches it. Both are found
// through /proc, which admits only the owner and root, and both end with the process. Control thread only.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "core/settings/settings.h"
#include "core/stats/published.h"
#include "preload/observe/shared_file.h"

namespace farheap {

class StatsPage {
 public:
  // If the statistics cannot be shared, it warns, and keeps them for the report alone.
  static Result<StatsPage> create(const Settings& settings, const std::string& command);

  PublishedStats& stats() const { return *reinterpret_cast<PublishedStats*>(shared_.mapping.data()); }

  // Readable when a limit has been sent.
  int descriptor() const { return pipe_out_.get(); }
  // The latest valid limit that was sent since the last call.
  std::optional<std::uint64_t> take_limit();

  // In a fork child, whose descriptors these are not.
  void forget();

 private:
  SharedFile shared_;
  Descriptor pipe_out_;
  Descriptor pipe_in_;  // Held so that the pipe does not read as closed between senders.
};

}  // namespace farheap

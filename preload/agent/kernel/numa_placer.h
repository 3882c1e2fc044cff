// The kernel takes the frame for an installed page from the NUMA node of whoever installs it. This has it use
// that of the thread that last faulted nearby, as if that had touched the page itself. For the pager's
// thread.
#pragma once

#include <cstdint>
#include <vector>

#include "core/paging/table/page.h"

namespace farheap {

class NumaPlacer {
 public:
  // `process_directory` is in /proc.
  void on_fault(int process_directory, std::uint32_t thread, Page page);
  // Sets the calling thread's memory policy for installing this page. Workers call it too.
  void prepare_for(Page page) const;

 private:
  struct Faulter {
    std::uint32_t thread = 0;
    Page page = 0;
    int node = -1;
    Instant first_seen_at{};
    Instant located_at{};
    Instant faulted_at{};
  };

  std::vector<Faulter> faulters_;  // Empty where there is no choice to make.
};

}  // namespace farheap

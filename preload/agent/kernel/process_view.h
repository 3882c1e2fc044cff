// A process as /proc shows it. Its memory is seen through its helper, which lives as long as any thread does.
// For the pager's thread.
#pragma once

#include <sys/socket.h>

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/paging/table/range_map.h"
#include "transport/os/descriptor.h"

namespace farheap {

struct Vma {
  PageRange pages;
  bool is_private_anonymous = false;
  bool is_writable = false;
  bool is_executable = false;
  bool is_accessible = false;
  bool is_main_stack = false;
  // These four come only from `read_vmas_in_full`.
  bool is_filled_by_lock = false;
  bool wants_huge_pages = false;
  Traits traits = 0;
  std::optional<std::uint64_t> resident_pages;
};

// How far into `range` such mappings reach with no gap.
Page end_of_private_anonymous(std::span<const Vma> vmas, PageRange range);

// The start of what one of our own descriptors is open on.
std::string path_of(int descriptor);

// The /proc directory of a thread of that process that is alive. Any thread may call it.
Descriptor open_live_task(int process_directory);

// A pagemap that is opened with CAP_SYS_ADMIN shows them, to a helper too. False if they must be kept. Call
// it before any verbs device is opened, since that refuses a caller whose credentials have changed.
bool give_up_physical_addresses();

class ProcessView {
 public:
  // Of the process whose helper is at the other end of a socket. The kernel names both, so neither can lie.
  // It fails unless that is the program that the helper expects.
  static Result<ProcessView> open(const ucred& helper, pid_t program_id);

  pid_t pid() const { return pid_; }
  pid_t helper() const { return helper_; }
  int directory() const { return directory_.get(); }
  int pidfd() const { return pidfd_.get(); }

  // The child of an undumpable process is so from birth, and only its helper can open these two. Anything
  // else is ignored.
  void take_from_helper(Descriptor maps, Descriptor smaps);

  std::vector<Vma> read_vmas() const;
  // It takes time in proportion to the process's memory.
  std::vector<Vma> read_vmas_in_full() const;
  // Calls `visit(run)` for each run of present pages, until it has seen `most`.
  void for_each_present(PageRange range, const std::function<void(PageRange)>& visit,
                        std::uint64_t most = UINT64_MAX) const;
  // False before Linux 6.7, and for one that is mapped page by page.
  bool has_huge_page(PageRange range) const;
  // Empty once the helper has ended.
  std::string read_status() const;
  std::uint64_t helper_cpu_ns() const;
  // One in the helper's directory.
  Descriptor open_file(const char* name) const;
  int pagemap() const { return pagemap_.get(); }
  // It has made an exec that no wrapper saw, and left the old address space to the helper.
  bool has_left_helper() const;

 private:
  pid_t pid_ = 0;
  pid_t helper_ = 0;
  Descriptor pidfd_;
  Descriptor directory_;
  Descriptor helper_directory_;
  // Opened at once, since the process may make itself undumpable.
  Descriptor maps_;
  Descriptor smaps_;
  Descriptor pagemap_;
};

}  // namespace farheap

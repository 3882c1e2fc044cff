// The core that the kernel dumped for a process. It has holes where pages were absent, which a debugger would
// show as zeros. While this object lives, whoever opens the file waits, and after that finds no ELF header.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/paging/table/page_table.h"
#include "preload/protocol/shared_block.h"
#include "transport/os/descriptor.h"

namespace farheap {

// Where a process's core would go, as the agent names it.
struct CoreSite {
  std::string root;
  std::string directory;
};

// What /proc/sys/kernel/core_pattern allows, as a shell pattern. Empty if cores go to a program.
std::string core_glob(std::string_view core_pattern, const CoreSite& site);

class CoreFile {
 public:
  // The file that has `mark` at the start of that page. Null if there is none that can be written.
  static std::unique_ptr<CoreFile> find(const CoreSite& site, Page marked, const Ticket& mark);
  CoreFile(const CoreFile&) = delete;
  ~CoreFile();

  const std::string& path() const { return path_; }
  // Pages of mappings that the core leaves out are left out.
  void write(PageRange pages, const std::byte* frames);
  // From /proc/PID/mem, for pages that came home after the kernel had passed them.
  void fill_holes(const PageTable& table, int memory);
  // The errno of the first write that failed, or zero.
  int error() const { return error_; }

 private:
  struct Segment {
    PageRange pages;
    std::uint64_t offset = 0;

    off_t offset_of(Page page) const {
      return static_cast<off_t>(offset + (page - pages.begin) * kPageBytes);
    }
  };

  CoreFile(std::string path, Descriptor file, std::vector<Segment> segments);
  static std::vector<Segment> read_segments(int file);
  void write_at(off_t offset, const void* bytes, std::size_t size);

  std::string path_;
  Descriptor file_;
  std::vector<Segment> segments_;  // In rising order.
  int error_ = 0;
};

}  // namespace farheap

// The memory behind one slab or region. It is always fresh from the kernel, so it starts as zeros, and it
// goes back to the kernel rather than to another client.
#pragma once

#include <atomic>
#include <memory>

#include "transport/os/descriptor.h"
#include "transport/os/mapping.h"

namespace farheap {

// A memory file that clients on this host are given. It cannot shrink.
struct MemoryFile {
  static Result<std::shared_ptr<MemoryFile>> create(std::uint64_t id);

  // Whether this process can make them: `ulimit -f` limits their size too.
  static bool available();

  Result<Descriptor> share(bool writable) const;

  Descriptor descriptor;
  std::uint64_t id = 0;
  std::uint64_t bytes = 0;
};

class Backing {
 public:
  enum class Allocation : std::uint8_t { kUnfinished, kComplete, kFailed };

  // What is prepared or given back at a time: one huge page, which holds up a client's own call only briefly.
  static constexpr std::size_t kStepBytes = 2 * kMiB;

  // At the end of `file`, whose ranges are never reused, or in private memory if it is null.
  static Result<std::shared_ptr<Backing>> create(std::uint64_t bytes, std::shared_ptr<MemoryFile> file);

  std::span<std::byte> bytes() const { return mapping_.bytes(); }
  const MemoryFile* file() const { return file_.get(); }
  std::uint64_t file_offset() const { return file_offset_; }
  // How far `prepare_step` has come. Any thread. The acquire pairs with its release.
  Allocation allocation() const { return allocation_.load(std::memory_order_acquire); }

  // The next two belong to one thread, and return false when no step is left.
  // Has the kernel supply pages now, so that a client's first write neither waits nor pays for them.
  bool prepare_step();
  // Gives pages back, even those of a file that lives on for other slabs.
  bool discard_step();

 private:
  Mapping mapping_;
  std::shared_ptr<MemoryFile> file_;
  std::uint64_t file_offset_ = 0;
  std::size_t prepared_bytes_ = 0;
  std::size_t discarded_bytes_ = 0;
  std::atomic<Allocation> allocation_{Allocation::kUnfinished};
};

}  // namespace farheap

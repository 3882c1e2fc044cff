// Stands in for the pager: writes numbered pages to a PageStore and reads them back. What goes wrong
// throws. One thread.
#pragma once

#include <functional>
#include <vector>

#include "core/store/page_store.h"
#include "tests/sim/model.h"

namespace farheap::sim {

struct StoredPage {
  Slot slot = Slot::kNone;
  Fingerprint fingerprint{};
  std::uint64_t value = 0;
};

class StoreDriver {
 public:
  virtual ~StoreDriver() = default;

  // Writes new pages, trying again after each failure. Fewer come back only if there is no room.
  std::vector<StoredPage> write(std::size_t count);
  // Checks every byte. Demand reads go a page at a time. False if a prefetch failed; a loss is fatal.
  bool read(std::span<const StoredPage> pages, Transfer::Kind kind = Transfer::Kind::kDemand);
  void release(std::span<const StoredPage> pages);
  // Replaces every `stride`th page, from the first, with a new one.
  void overwrite(std::span<StoredPage> pages, std::size_t stride);

  void run_until(const std::function<bool()>& condition);
  // Submits it, and returns how many polls it took.
  std::size_t carry_out(Transfer& transfer);
  std::byte* frame(std::size_t index) { return &frames_[index * kPageBytes]; }

  virtual PageStore& store() = 0;
  virtual Instant now() = 0;

 private:
  // Waits until the store may have something to do, or for a little while.
  virtual void wait() = 0;

  std::vector<std::byte> frames_ = std::vector<std::byte>(kMaxTransferPages * kPageBytes);
  std::uint64_t last_value_ = 0;
};

}  // namespace farheap::sim

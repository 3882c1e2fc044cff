// The program's memory, as the pager works on it. For the pager's thread; `install` also for the crew.
//
// A page goes out by UFFDIO_MOVE, which is atomic and refuses pinned pages. Where the kernel lacks that,
// or the page is not plainly read-write, it is write-protected, copied and dropped, which is safe only
// while nothing can have it pinned.
#pragma once

#include <span>

#include "core/paging/host.h"
#include "core/settings/settings.h"
#include "preload/kernel/pin_watch.h"
#include "preload/kernel/userfaultfd.h"

namespace farheap {

class ProcessMemory final : public Memory {
 public:
  // Whether this kernel offers the route.
  static Status check_route(const Userfaultfd& faults, EvictionRoute route);

  // `proc` is an open /proc, or -1. `trays` is where `take` will put pages.
  ProcessMemory(Userfaultfd faults, int proc, std::span<std::byte> trays, const Settings& settings);

  const Userfaultfd& faults() const { return faults_; }
  PinWatch& pins() { return pins_; }
  bool moves() const { return moves_; }
  void forget_descriptors();

  // While false, `install` leaves threads asleep.
  void set_waking(bool waking) { waking_ = waking; }

  void install(PageRange pages, const std::byte* frames) override;
  void wake(Page page) override { faults_.wake(PageRange::single(page)); }
  void take(PageRange pages, std::byte* frames, std::span<Taken> outcomes) override;
  void vacate(std::span<std::byte> frames) override;
  bool can_take() override;

 private:
  // What became of some pages at the start of a range.
  struct Step {
    std::uint64_t pages = 1;
    Taken outcome = Taken::kRefused;
  };

  Step take_some(PageRange pages, std::byte* frames);
  Step move_some(PageRange pages, std::byte* frames);
  Step copy_some(PageRange pages, std::byte* frames);
  std::uint64_t read_pages(PageRange pages, std::byte* frames) const;

  Userfaultfd faults_;
  PinWatch pins_;
  std::span<std::byte> trays_;
  Descriptor memory_file_;
  bool moves_;
  bool waking_ = true;
  bool warned_of_pins_ = false;
};

}  // namespace farheap

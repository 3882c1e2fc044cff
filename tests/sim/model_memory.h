// A model of the program's memory and of the pager's helpers. It knows what every page should hold, and
// checks each byte that the pager installs. One thread.
#pragma once

#include <vector>

#include "core/base/random.h"
#include "core/paging/host.h"
#include "core/paging/table/range_map.h"
#include "tests/sim/model.h"

namespace farheap::sim {

struct ModelPage {
  std::uint64_t value = 0;
  Traits traits = 0;
  bool mapped = false;
  bool present = false;
  bool pinned = false;  // By I/O, of which the pager is not told.
  bool woken = false;   // Since a thread last faulted on it.
};

class ModelMemory : public Memory {
 public:
  explicit ModelMemory(PageRange window) : window_(window), pages_(window.size()) {}

  void install(PageRange pages, const std::byte* frames) override;
  void wake(Page page) override { (*this)[page].woken = true; }
  void take(PageRange pages, std::byte* frames, std::span<Taken> outcomes) override;
  void vacate(std::span<std::byte> frames) override;
  bool can_take() override { return true; }

  PageRange window() const { return window_; }
  ModelPage& operator[](Page page) { return pages_.at(page - window_.begin); }
  // Replaces a page, as the kernel does for a change of mapping.
  void set(Page page, ModelPage contents);
  std::uint64_t present_pages() const { return present_pages_; }

 private:
  PageRange window_;
  std::vector<ModelPage> pages_;
  std::uint64_t present_pages_ = 0;
};

// Runs each job at once, or later and in any order.
class ModelCrew final : public Crew {
 public:
  ModelCrew(std::uint64_t seed, bool has_workers) : random_(seed), has_workers_(has_workers) {}

  void start(Job& job, std::size_t pages) override;
  // False if there was none.
  bool run_one();
  bool has_jobs() const { return !jobs_.empty(); }

 private:
  Random random_;
  bool has_workers_;
  std::vector<Job*> jobs_;
};

}  // namespace farheap::sim

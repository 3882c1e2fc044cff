// A model of one process's memory and of its helper. It knows what every page should hold, and checks each
// byte that the pager installs. One thread.
#pragma once

#include <optional>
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
  bool pinned = false;     // By I/O, of which the pager is not told.
  bool refused = false;    // The helper could not take it when it last tried.
  bool discarded = false;  // The pager has been told so, and the kernel has yet to drop it.
  bool woken = false;      // Since a thread last faulted on it.
};

// How often the pager was given each awkward answer.
struct Setbacks {
  std::uint64_t changing = 0;
  std::uint64_t occupied = 0;
  std::uint64_t skipped = 0;
  std::uint64_t refused = 0;

  bool operator==(const Setbacks&) const = default;
};

class ModelMemory : public Memory {
 public:
  struct Parts {
    PageRange window;
    std::span<std::byte> frames;  // The pager's eviction buffers.
    Random& random;
    Setbacks& setbacks;
  };

  explicit ModelMemory(const Parts& parts) : parts_(parts), pages_(parts.window.size()) {}

  Installed install(PageRange pages, const std::byte* frames) override;
  std::uint64_t try_install(PageRange pages, const std::byte* frames) override {
    return parts_.random.one_in(8) ? 0 : install(pages, frames).pages;
  }
  void wake(Page page) override { (*this)[page].woken = true; }
  bool can_take() override { return true; }
  bool takes_spans() override { return takes_spans_; }
  bool is_ready() override { return !is_helper_busy; }
  void take(const TakeOrder& order) override;
  void vacate(std::span<std::byte> frames) override;
  void lose(const std::string& message) override { loss = message; }

  bool has_order() const { return order_.run_count > 0; }
  // The helper deals with one run of its order. After the last, it has a report.
  const TakeReport* work();

  ModelPage& operator[](Page page) { return pages_.at(page - parts_.window.begin); }
  // Replaces a page, as the kernel does for a change of mapping.
  void set(Page page, ModelPage contents);
  std::uint64_t present_pages() const { return present_pages_; }

  bool is_changing = false;
  bool is_helper_busy = false;
  std::optional<std::string> loss;

 protected:
  virtual void copy_out(const ModelPage& page, std::byte* frame) { fill_page(frame, page.value); }

 private:
  Taken take(ModelPage& page);

  Parts parts_;
  bool takes_spans_ = parts_.random.one_in(2);
  std::vector<ModelPage> pages_;
  std::uint64_t present_pages_ = 0;
  TakeOrder order_;
  TakeReport report_;
  // How far the helper is with the order.
  std::size_t run_ = 0;
  std::size_t position_ = 0;
  std::size_t frame_ = 0;
};

}  // namespace farheap::sim

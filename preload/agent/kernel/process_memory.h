// A process's memory as the agent works on it: its userfaultfd, and the orders to its helper. For the pager's
// thread.
#pragma once

#include <linux/userfaultfd.h>

#include <bitset>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/paging/host.h"
#include "preload/agent/context.h"
#include "preload/agent/kernel/core_file.h"
#include "preload/agent/kernel/numa_placer.h"
#include "preload/agent/kernel/process_view.h"
#include "preload/agent/kernel/route_watch.h"
#include "preload/protocol/greeting.h"

namespace farheap {

struct Fault {
  Page page = 0;
  std::uint32_t thread = 0;
  bool is_protected = false;  // The page is there, and write-protected.
};

// What the kernel reports of munmap, mremap, madvise and their like, however they were called.
struct MappingChange {
  enum class Kind : std::uint8_t { kDiscard, kUnmap, kMove };

  Kind kind = Kind::kDiscard;
  PageRange pages;
  Page to = 0;
  bool is_inline = false;  // No wrapper made the call, so none will announce what is there now.
};

class ProcessMemory final : public Memory {
 public:
  ProcessMemory(SharedFile block, Page area) : file_(std::move(block)), area_(area) {}

  SharedBlock& block() const { return *reinterpret_cast<SharedBlock*>(file_.mapping.data()); }
  int block_file() const { return file_.file.get(); }
  std::span<std::byte> frames() const {
    return file_.mapping.bytes().subspan(area::kBlockPages * kPageBytes);
  }
  PageRange area() const { return {area_, area_ + area::kPages}; }

  void set_faults(Watched faults);
  Watched& faults() { return faults_; }
  RouteWatch& route() { return route_; }
  const RouteWatch& route() const { return route_; }
  // `process_directory` must last while the helper does.
  void on_helper_ready(const ProcessView& view);
  Watched& helper_socket() { return helper_; }
  bool has_helper() const { return has_helper_; }

  // Adds what the kernel has to say to these two. False if it must be called again, as the helper was in the
  // way.
  bool read();
  std::vector<Fault> new_faults;
  // Until they are applied and cleared, nothing is installed or taken.
  std::vector<MappingChange> changes;
  // Where an inline call replaced a mapping just as the helper was to drop it.
  PageRange crossed_drop;
  // Why the process must end.
  std::string loss;
  // The drop of `pages` may have taken another mapping's.
  void lose_to_drop(PageRange pages);

  // Each of these is false while a change has yet to be read or applied, and `must_retry` then says so.
  bool is_up_to_date();
  bool write_protect(PageRange pages, bool on);
  // Nothing tells us when the kernel will accept calls again. Reading this clears it.
  bool must_retry() { return std::exchange(must_retry_, false); }

  // Since the last call of this, a page has waited to be installed, and the kernel has accepted nothing.
  bool has_only_refused();

  // False where that could part a device from the pages that it has pinned.
  bool may_protect_all();
  // The kernel's own result.
  long watch(PageRange pages) const;
  void unwatch(PageRange pages) const;
  // By any userfaultfd. False also while a change is unread.
  bool is_watched(Page page) const;
  // Nobody is left in the address space.
  bool is_gone() const;
  // Also forgets any dump so far.
  void mark_for_core(const Ticket& mark);
  bool was_dumped() const;

  // For an order other than to take: `runs` are at most TakeOrder::kMaxRuns.
  void order(Order::Kind kind, std::span<const PageRange> runs = {});
  const std::optional<Order::Kind>& outstanding() const { return outstanding_; }
  std::uint32_t orders_given() const { return orders_; }
  // The answer, once it has come. If the helper is gone, nothing was done.
  const TakeReport* collect();
  // Takes in what the helper has sent. False if it has closed its end.
  bool hear_helper();
  void tell_helper_to_end_program();
  // While a wrapper changes mappings, the helper neither marks nor copies.
  bool is_helper_held() const { return block().program_is_remapping != 0; }
  // Keeps the helper free for something else than taking.
  void reserve_helper(bool reserved) { is_reserved_ = reserved; }

  Installed install(PageRange pages, const std::byte* frames) override;
  std::uint64_t try_install(PageRange pages, const std::byte* frames) override;
  void wake(Page page) override;
  bool can_take() override;
  bool takes_spans() override { return !route_.moves(); }
  bool is_ready() override { return !outstanding_ && changes.empty() && !is_reserved_; }
  void take(const TakeOrder& order) override;
  void vacate(std::span<std::byte> frames) override;
  void lose(const std::string& message) override;

  // While set, pages are installed there instead.
  std::unique_ptr<CoreFile> core;
  // While set, it is told of each range that is installed.
  std::function<void(PageRange)> on_installed;
  // Why eviction stops, the first time that it does.
  std::string untold_obstacle;

 private:
  void take_in(const uffd_msg& message, PageRange copying, bool is_inline);
  bool take_in_helpers_drop(const MappingChange& event, PageRange copying);
  bool accepts(long result);
  bool is_helper_held_for_long();
  void fill_for_helper(Page page);
  void post(Order::Kind kind, std::size_t outcomes);
  void poke() const;

  SharedFile file_;
  Page area_;
  Watched faults_;
  Watched helper_;
  const ProcessView* view_ = nullptr;
  RouteWatch route_;
  NumaPlacer placer_;
  std::optional<Order::Kind> outstanding_;
  std::uint32_t orders_ = 0;
  std::uint32_t drops_seen_ = 0;
  std::uint32_t remapping_seen_ = 0;
  Instant remapping_since_;
  PageRange dropping_;
  PageRange last_drop_;  // Kept until no change is unread.
  std::bitset<kHoldingPages> mentioned_;
  std::bitset<kHoldingPages> inside_event_;  // So no mapping began there at that time.
  std::size_t outcomes_ = 0;
  TakeReport report_;
  bool has_helper_ = false;
  bool is_reserved_ = false;
  bool must_retry_ = false;
  bool was_accepted_ = false;
  bool was_install_refused_ = false;
  bool has_met_obstacle_ = false;
  bool has_refused_ = false;
};

}  // namespace farheap

// Keeps a process's real mappings, their registration with userfaultfd, their marks and the pager's view of
// them in step. address_space_search.cpp has what it finds out for itself. For the pager's thread.
//
// Managed memory is marked MADV_DONTFORK, except while a fork that we know of is under way. So the child of
// any other fork crashes, rather than read zeros for far pages.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "core/paging/pager.h"
#include "preload/agent/kernel/process_memory.h"
#include "preload/agent/kernel/process_view.h"

namespace farheap {

class AddressSpace {
 public:
  enum class Search : std::uint8_t {
    kGrowth,  // Only what managed mappings have grown by.
    kNew,
    kFirst,  // Also what the program has done to its mappings before we were watching.
  };

  // A fork child has its parent's `pending`.
  AddressSpace(Pager& pager, ProcessMemory& memory, const ProcessView& view, RangeMap pending)
      : pager_(pager), memory_(memory), view_(view), pending_(std::move(pending)) {}
  // Traits of memory that is not managed, for when it is.
  const RangeMap& pending() const { return pending_; }

  // These two are for a fork child, in this order. `maybe_present` came to the parent after the snapshot;
  // null if that was too much to note.
  void follow_fork_advice();
  Status resume_in_child(const std::vector<PageRange>* maybe_present);

  // Follows the changes that have been read, once the helper has no order.
  void apply_changes();
  // False if the memory cannot be watched, and so stays ordinary memory.
  bool adopt(ManagedRange fresh);
  void extend(PageRange growth);
  void change_traits(PageRange range, Traits set, Traits clear);
  // Takes on private anonymous memory that no wrapper has announced. It is put off while a change is unread,
  // since the target of a move looks like new memory.
  void discover(Search search);
  // For a fault outside all that is managed: a mapping has grown.
  void follow_growth_to(Page page);
  // Call it before events are read: the program must not get back a mapping that is watched only in part.
  void watch_again();
  // Frees for eviction what has been unlocked unannounced. `locked_bytes` is the kernel's total.
  void check_locks(std::uint64_t locked_bytes);
  // Every page is home, and no fault is to come to us again.
  void give_back();

  void mark_again() { set_marks(wants_marks_); }
  void begin_to_mark() { set_marks(true); }
  // False if it must be called again, since its search for growth was put off.
  bool begin_to_unmark(bool may_wait);
  bool marks_are_set() const { return !next_to_mark_; }
  // Gives the helper its next order, if there is one and it is free.
  void go_on_marking();
  void on_marked(const TakeReport& report);

 private:
  // Ranges that touch are taken as one, since splitting a mapping would break the program's mremap. They are
  // kept apart only where its own MADV_DONTFORK has split one.
  std::vector<PageRange> stretches(Page from, std::size_t most) const;
  void set_marks(bool on);
  void move(const MappingChange& change);
  void note_present(PageRange range, std::uint64_t most = UINT64_MAX);

  // address_space_search.cpp
  bool must_put_off(Search search);
  bool is_worth_adopting(std::span<const Vma> vmas, std::size_t index) const;
  void adopt_found(std::span<const Vma> vmas, std::size_t index, PageRange gap);
  void drop_stale_traits();
  void let_locked_growth_fill(Page page);

  Pager& pager_;
  ProcessMemory& memory_;
  const ProcessView& view_;
  RangeMap pending_;
  std::map<Page, std::uint64_t> refusals_;  // Of faults outside what is managed, during one change.
  PageRange unwatched_;
  std::optional<Search> search_put_off_;
  bool wants_marks_ = true;
  std::optional<Page> next_to_mark_;
  std::vector<PageRange> being_marked_;
};

}  // namespace farheap

// Keeps a process's real mappings, their registration with userfaultfd, their marks and the pager's view of
// them in step. For the pager's thread.
//
// Managed memory is marked MADV_DONTFORK, except while a fork that we know of is under way. So the child of
// any other fork crashes, rather than read zeros for far pages.
#pragma once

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

  AddressSpace(Pager& pager, ProcessMemory& memory, const ProcessView& view)
      : pager_(pager), memory_(memory), view_(view) {}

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
  // Every page is home, and no fault is to come to us again.
  void give_back();

  void mark_again() { set_marks(wants_marks_); }
  void set_marks(bool on);
  bool marks_are_set() const { return !next_to_mark_; }
  // Gives the helper its next order, if there is one and it is free.
  void go_on_marking();
  void on_marked(const TakeReport& report);

 private:
  // Ranges that touch are taken as one, since splitting a mapping would break the program's mremap.
  std::vector<PageRange> stretches(Page from, std::size_t most, Traits without) const;
  bool must_put_off(Search search);
  void move(const MappingChange& change);
  bool is_worth_adopting(std::span<const Vma> vmas, std::size_t index) const;
  void adopt_found(std::span<const Vma> vmas, std::size_t index, PageRange gap);
  void note_present(PageRange range, std::uint64_t most = UINT64_MAX);

  Pager& pager_;
  ProcessMemory& memory_;
  const ProcessView& view_;
  RangeMap pending_;  // Traits of memory that is not managed, for when it is.
  std::optional<Search> search_put_off_;
  bool wants_marks_ = true;
  std::optional<Page> next_to_mark_;
  std::vector<PageRange> being_marked_;
};

}  // namespace farheap

// Keeps the real mappings, their registration with userfaultfd and the pager's view of them in step.
// Until there is a pager it only keeps a list, for one of the program's threads at a time; from then on it
// belongs to the pager's thread.
#pragma once

#include "core/paging/pager.h"
#include "core/paging/table/range_map.h"
#include "preload/kernel/userfaultfd.h"
#include "preload/space/request.h"

namespace farheap {

class AddressSpace {
 public:
  RangeMap& ranges() { return ranges_; }

  // Puts all that is listed under the pager.
  void begin_paging(Pager& pager, const Userfaultfd& faults);
  // Takes that back, before the pager has run.
  void end_paging() { pager_ = nullptr; }
  // In a fork child, where nothing is registered. With a pager, `faults` is the child's own.
  void resume_in_child(const Userfaultfd* faults);

  // A range that the request would disturb, in which pages are arriving. Empty once it may be executed.
  PageRange unsettled_for(const Request& request) const;
  // The result of the system call, as the kernel gives it, or zero if there is none.
  long execute(const Request& request);

 private:
  void adopt(ManagedRange managed, bool touched);
  void forget(PageRange range);
  void change_traits(PageRange range, Traits set, Traits clear);
  void note_present(PageRange range);
  template <typename Visit>
  void for_each_stretch(PageRange range, Visit visit);
  void watch_again(PageRange range);
  void watch_or_forget(PageRange range);
  void check_far_pages_are_absent(PageRange range, const char* call);

  long remap(const Request& request);
  long remap_in_kernel(const Request& request);
  void follow_remap(const Request& request, Page to);
  void restore_fork_marks(PageRange range);
  long advise(PageRange range, int advice);
  void follow_advice(PageRange range, int advice);

  RangeMap ranges_;
  Pager* pager_ = nullptr;
  const Userfaultfd* faults_ = nullptr;
};

}  // namespace farheap

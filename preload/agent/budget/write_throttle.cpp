#include "preload/agent/budget/write_throttle.h"

namespace farheap {
namespace {

// A thread that writes on and on gets twice as many pages each time, up to this.
constexpr std::uint64_t kMaxReleasedPages = 32;

}  // namespace

void WriteThrottle::turn(bool on) {
  on = on && memory_.may_protect_all();
  is_in_force_ &= !on && !is_on_;
  is_on_ = on;
}

bool WriteThrottle::step(JobRoom* room) {
  // The helper counts on the protection that it has set, and on that which it has taken off.
  if (!is_in_force_ && !pager_.is_taking()) {
    is_in_force_ = true;
    pager_.ranges().for_each(kAllPages, [this](ManagedRange managed) {
      if (is_in_force_ && (!is_on_ || (managed.traits & trait::kKeptLocal) == 0))
        is_in_force_ = memory_.write_protect(managed.pages, is_on_);
    });
  }
  return 0 < std::erase_if(writers_, [&](Page page) { return release(page, is_on_ ? room : nullptr); });
}

bool WriteThrottle::release(Page page, JobRoom* room) {
  const PageState state = pager_.table().state_of(page);
  if (state != PageState::kResident && state != PageState::kEmpty) {
    memory_.wake(page);  // It has begun to leave, so this is a matter for the pager now.
    return true;
  }
  if (room != nullptr && room->free_pages <= 0) return false;
  const std::uint64_t most =
      page == last_released_.end ? std::min(2 * last_released_.size(), kMaxReleasedPages) : 1;
  PageRange pages = PageRange::single(page);
  while (pages.size() < most && pager_.table().state_of(pages.end) == PageState::kResident) ++pages.end;
  if (!memory_.write_protect(pages, false)) return false;
  memory_.wake(page);  // In case its mapping has gone.
  if (room != nullptr) room->free_pages -= static_cast<std::int64_t>(pages.size());
  last_released_ = pages;
  return true;
}

}  // namespace farheap

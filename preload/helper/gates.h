// The helper's side of the two gates that shared_block.h describes.
#pragma once

#include "preload/helper/state.h"
#include "preload/protocol/uffd.h"

namespace farheap::helper {

// False while the agent has yet to read a change of mappings. The call has no effect.
inline bool is_up_to_date(State& state) {
  return uffd::write_protect(state[Offered::kFaults], PageRange::single(state.area + area::kStack), false) !=
         -EAGAIN;
}

// Held around each call that the kernel would refuse while a change of mappings is unread.
class TakingGate {
 public:
  explicit TakingGate(SharedBlock& block) : block_(block) {
    for (int yields = 0; yields < kMaxYields; ++yields) {
      if (block.agent_is_reading == 0) {
        ++block.helper_is_taking;
        if ((has_entered_ = block.agent_is_reading == 0)) break;
        --block.helper_is_taking;
      }
      raw::call(SYS_sched_yield);
    }
    is_open_ = has_entered_ && block.order_is_cancelled == 0;
  }
  TakingGate(const TakingGate&) = delete;
  ~TakingGate() { block_.helper_is_taking -= has_entered_ ? 1 : 0; }
  bool is_open() const { return is_open_; }

 private:
  static constexpr int kMaxYields = 100'000;

  SharedBlock& block_;
  bool has_entered_ = false;
  bool is_open_ = false;
};

// Held from when a range is known to be managed until madvise has acted on it.
class AdvisingGate {
 public:
  explicit AdvisingGate(SharedBlock& block) : block_(block) {
    block.helper_is_advising = 1;
    is_open_ = block.program_is_remapping == 0;
  }
  AdvisingGate(const AdvisingGate&) = delete;
  ~AdvisingGate() {
    block_.helper_is_advising = 0;
    if (block_.program_is_remapping != 0) futex_wake_all(block_.helper_is_advising);
  }
  bool is_open() const { return is_open_; }

 private:
  SharedBlock& block_;
  bool is_open_ = false;
};

}  // namespace farheap::helper

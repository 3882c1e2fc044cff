// What a seccomp filter that the program is about to install would leave of paging.
#pragma once

#include <linux/filter.h>

#include <span>

namespace farheap {

struct Sandbox {
  bool allows_wrappers = true;  // The calls that our wrappers add to the program's own.
  bool allows_helper = true;    // Starting a helper, as a fork child must.
  bool allows_messages = true;
};

Sandbox judge_filter(std::span<const sock_filter> code);

}  // namespace farheap

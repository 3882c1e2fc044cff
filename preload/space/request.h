// What a thread of the program asks of whoever keeps the address space: itself while there is no pager,
// and the pager's thread afterwards.
#pragma once

#include <cstdint>
#include <span>

#include "core/paging/table/range_map.h"

namespace farheap {

struct Request {
  enum class Kind : std::uint8_t {
    // The caller has already changed the mapping.
    kAdopt,         // New memory, with `traits`.
    kAdoptTouched,  // Likewise, with some pages present.
    kAdoptIfNew,    // Likewise, unless some of it is managed already.
    kForget,
    // The keeper makes the system call, so that it and the page table change as one.
    kUnmap,
    kRemap,   // To `target`; `argument` is the flags.
    kAdvise,  // `argument` is the advice.
    // These change nothing that the program can see.
    kAddTraits,
    kDropTraits,
    kPrefetch,
    kPrefetchList,  // Of `list`.
    kDemote,
    kEvict,
    kFindAbsent,  // Answers with the first page that has been taken out, or the end of `pages`.
    // For the pager's loop itself.
    kFreeze,  // `argument` is the thread that will fork.
    kFollowCredentials,
  };

  Kind kind = Kind::kForget;
  PageRange pages;
  Traits traits = 0;
  int argument = 0;
  PageRange target;
  std::span<const Page> list;  // In memory that is never paged.
};

}  // namespace farheap

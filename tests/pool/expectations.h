// Assertions that the tests of pools share.
#pragma once

#include <criterion/criterion.h>

#include "tests/support/process.h"

namespace farheap::testing {

inline void assert_refused(const Outcome& outcome, const char* reason) {
  cr_assert(outcome.status != 0 && contains(outcome.err, reason), "expected \"%s\": %s", reason,
            outcome.describe().c_str());
}

}  // namespace farheap::testing

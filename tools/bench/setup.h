// What the benchmark programs share: one that cannot set itself up says why and ends. Any thread.
#pragma once

#include <err.h>

#include "core/base/status.h"
#include "core/settings/text.h"

namespace farheap::bench {

template <typename T>
T must(Result<T> result) {
  if (!result.ok()) errx(1, "%s", result.status().message().c_str());
  return std::move(*result);
}

inline unsigned number_in(const char* argument) {
  const auto number = parse_number(argument);
  if (!number) errx(2, "'%s' is not a whole number", argument);
  return static_cast<unsigned>(*number);
}

}  // namespace farheap::bench

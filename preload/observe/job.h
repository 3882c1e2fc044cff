// What every process of a job needs, whether or not it ever gets a pager. A program's thread calls these.
// They start no thread and keep no descriptor.
#pragma once

#include <cstdint>

#include "core/settings/settings.h"
#include "transport/host/job_id.h"  // IWYU pragma: export

namespace farheap {

// Before `main`. Makes relative paths absolute, in `settings` and in the environment, so that they name
// the same files after a chdir, here and in descendants.
void anchor_paths(Settings& settings);

// As a process without a pager ends. `pageable_bytes` is the most that it had mapped of what we could page.
void warn_if_mostly_unmanaged(const Settings& settings, std::uint64_t pageable_bytes);

}  // namespace farheap

#include "transport/host/job_id.h"

#include <cinttypes>

#include "core/base/status.h"
#include "transport/os/entropy.h"

namespace farheap {

std::string new_job_id() { return format_text("%016" PRIx64, random_value<std::uint64_t>()); }

}  // namespace farheap

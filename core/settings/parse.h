// Reads a process's settings from its environment. Every process of a job does so before `main`, so it
// costs one pass over the variables. Any thread may call it.
#pragma once

#include <string_view>

#include "core/base/status.h"
#include "core/settings/quantities.h"
#include "core/settings/settings.h"

namespace farheap {

// The status of a process that farheap itself stopped from running, as `env` and `timeout` use it.
inline constexpr int kOwnFailureStatus = 125;

// Not a setting: the first process of a job sets it, and its descendants inherit it.
inline constexpr const char* kJobVariable = "FARHEAP_JOB";

// Nor is this: `farheap run` sets it to a key that came through a pipe, which cannot be read again.
inline constexpr const char* kPipedKeyVariable = "FARHEAP_PIPED_KEY";

// With LD_AUDIT the loader fixes the room for static TLS before it has seen jemalloc's. This entry of
// GLIBC_TUNABLES makes it enough.
inline constexpr std::string_view kTunableForAudit = "glibc.rtld.optional_static_tls=8192";

// `environment` is null-terminated, like `environ`. An empty value counts as unset. A bad value or a near
// miss of a name fails with one line that gives the cause and the fix; other FARHEAP_ names are ignored.
Result<Settings> parse_settings(const char* const* environment, HostMemory host_memory);

// Only those that begin so, which nodes and the API follow too.
inline constexpr std::string_view kRdmaPrefix = "FARHEAP_RDMA_";
Result<RdmaSettings> parse_rdma_settings(const char* const* environment);

// Whether FARHEAP_ONLY and FARHEAP_EXCEPT let this program be paged. `program` is a name or a path.
bool pages_program(const Settings& settings, std::string_view program);

}  // namespace farheap

// USDT probes of the provider `farheap`, for perf and bpftrace. The pager's thread fires them.
#pragma once

#include "core/paging/host.h"

namespace farheap {

const Probes& static_probes();

}  // namespace farheap

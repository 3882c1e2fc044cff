// How the C interface fails: with a code, and a message that the calling thread keeps. Any thread.
#pragma once

#include "core/base/status.h"
#include "transport/api/farheap.h"

namespace farheap::api {

int code_of(Error error);

// Both set the thread's message, and return the code. An argument may be the present message.
[[gnu::format(printf, 2, 3)]] int fail(int code, const char* format, ...);
int fail(const Status& failure);

// The same, except that success is FARHEAP_OK and leaves the message alone.
inline int report(const Status& status) { return status.ok() ? FARHEAP_OK : fail(status); }

}  // namespace farheap::api

// The one suite that every transport passes. A case runs as a test of its own on shm, tcp and the strict
// fake. Starting a process is slow in the guest, so there one test runs them all on Soft-RoCE.
#pragma once

#include <criterion/criterion.h>

#include "tests/transport/rig.h"

namespace farheap::testing {

using TransportCase = void (*)(Rig&);

void run_case(TransportCase body, Transport transport);
bool add_soft_roce_case(const char* name, TransportCase body);

}  // namespace farheap::testing

#define ON_EVERY_TRANSPORT(name)                                       \
  static void name(Rig& rig);                                          \
  Test(shm, name, .timeout = 120) { run_case(name, Transport::kShm); } \
  ON_EVERY_NETWORK(name)

// For what cannot happen on shm, whose channel executes inside `post` and needs no node.
#define ON_EVERY_NETWORK(name)                                                           \
  static void name(Rig& rig);                                                            \
  Test(tcp, name, .timeout = 120) { run_case(name, Transport::kTcp); }                   \
  Test(fake_rdma, name, .timeout = 120) { run_case(name, Transport::kFakeRdma); }        \
  [[maybe_unused]] static const bool name##_is_listed = add_soft_roce_case(#name, name); \
  static void name(Rig& rig)

// The failure must be of this kind, and its message must contain `words`.
#define ASSERT_FAILS(status, kind, words)                                                      \
  [&](const ::farheap::Status& failure) {                                                      \
    cr_assert(failure.error() == (kind) && contains(failure.message(), words), "got '%s': %s", \
              describe(failure.error()), failure.message().c_str());                           \
  }(status)

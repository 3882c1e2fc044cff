// Runs part of a test in a fork child, which may lose privileges or be killed.
#pragma once

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <functional>

#include "tests/support/product.h"
#include "tests/transport/rig.h"

namespace farheap::testing {

inline constexpr uid_t kNobody = 65534;

inline void verify(bool condition, const char* claim) {
  if (!condition) throw std::runtime_error(std::string{"untrue: "} + claim);
}

inline pid_t start_child(const std::function<void()>& body) {
  const pid_t child = checked(::fork(), "fork");
  if (child != 0) return child;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    body();
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "in a child: %s\n", failure.what());
    ::_exit(1);
  }
  ::_exit(0);
}

inline bool succeeds(pid_t child) {
  int status = -1;
  return ::waitpid(child, &status, 0) == child && status == 0;
}

inline Result<std::unique_ptr<Session>> connect_to(const NodeProcess& node,
                                                   const SessionOptions& options = {}) {
  return Session::connect(must(parse_node_url(node.url())), options, patiently());
}

inline NodeStats stats_of(const NodeProcess& node) {
  return must(query_node(must(parse_node_url(node.url())), {}, patiently()));
}

}  // namespace farheap::testing

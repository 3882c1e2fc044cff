#include "tests/transport/every_transport.h"

#include <cstdio>
#include <map>

#include "tests/transport/fake_verbs.h"

namespace farheap::testing {
namespace {

std::map<std::string, TransportCase>& soft_roce_cases() {
  static std::map<std::string, TransportCase> cases;
  return cases;
}

}  // namespace

void run_case(TransportCase body, Transport transport) {
  {
    Rig rig{transport};
    body(rig);
  }
  for (const std::string& rule : take_fake_violations())
    cr_assert_fail("hardware would object: %s", rule.c_str());
}

bool add_soft_roce_case(const char* name, TransportCase body) {
  return soft_roce_cases().emplace(name, body).second;
}

Test(soft_roce, passes_every_case, .timeout = 600) {
  if (std::getenv("RDMA_ADDR") == nullptr) cr_skip_test("needs the Soft-RoCE device of tests/lab/in-guest");
  cr_assert(!soft_roce_cases().empty());
  for (const auto& [name, body] : soft_roce_cases()) {
    std::fprintf(stderr, "on Soft-RoCE: %s\n", name.c_str());
    run_case(body, Transport::kRdma);
  }
}

}  // namespace farheap::testing

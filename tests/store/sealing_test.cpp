// Which pages are sealed. The addresses are only parsed: nothing connects to them.
#include "transport/client/sealing.h"

#include <criterion/criterion.h>

namespace farheap {
namespace {

bool seals_for(When choice, const char* url) {
  return *Sealing(choice).for_node(resolve(*parse_node_url(url))->front()) != nullptr;
}

}  // namespace

TestSuite(sealing, .timeout = 60);

Test(sealing, by_default_covers_what_leaves_the_host_or_reaches_a_disk) {
  for (const char* url : {"tcp://192.0.2.1", "rdma://192.0.2.1", "tcp://[2001:db8::1]"}) {
    cr_expect(seals_for(When::kAuto, url), "%s", url);
  }
  for (const char* url : {"tcp://127.0.0.1", "tcp://[::1]", "shm:///socket"}) {
    cr_expect_not(seals_for(When::kAuto, url), "%s", url);
  }
  cr_expect(*Sealing().for_disk() != nullptr);
}

Test(sealing, covers_a_node_whose_address_is_not_known) { cr_expect(*Sealing().for_node({}) != nullptr); }

Test(sealing, can_be_forced_either_way) {
  cr_expect(seals_for(When::kOn, "shm:///socket"));
  cr_expect_not(seals_for(When::kOff, "tcp://192.0.2.1"));
  cr_expect(*Sealing(When::kOff).for_disk() == nullptr);
}

}  // namespace farheap

#include "core/stats/snapshot.h"

#include <criterion/criterion.h>

#include <memory>

#include "core/base/random.h"
#include "core/stats/json_writer.h"
#include "core/stats/plain_text.h"
#include "tests/support/json.h"

namespace farheap {

using testing::Json;

TestSuite(snapshot, .timeout = 30);

Test(snapshot, the_json_carries_what_the_process_published) {
  const auto published = std::make_unique<PublishedStats>();
  published->command = {"sort"};
  published->pager_cpu_ns.set(250'000'000);
  PagingCounters& paging = published->paging;
  paging.local_limit_bytes.set(64 * kMiB);
  paging.local_bytes.set(60 * kMiB);
  paging.stall_ns.set(1'500'000'000);
  paging.fault_latency_ns.record(10'000, 98);
  paging.fault_latency_ns.record(900'000, 2);
  const auto job = std::make_unique<PublishedJob>();
  job->cap_bytes.set(kGiB);
  RemoteCounters& remote = job->threads[0];
  remote.nodes[0].url = {"tcp://a:1"};
  remote.nodes[0].state.set(static_cast<std::uint64_t>(NodeState::kDraining));
  remote.nodes[0].used_bytes.set(kGiB);
  remote.node_count.set(1);

  const Json json{to_json(take_snapshot(*published, *job, 42, 63 * kMiB, Instant{}))};
  cr_expect_eq(json.count("version"), 1);
  cr_expect_eq(json.count("pid"), 42);
  cr_expect(json.text("command") == "sort");
  cr_expect_eq(json.count("local_limit_bytes"), 64 * kMiB);
  cr_expect_eq(json.count("cap_bytes"), kGiB);
  cr_expect_eq(json.count("unmanaged_bytes"), 3 * kMiB);
  cr_expect_float_eq(json.number("stall_seconds"), 1.5, 1e-9);
  cr_expect_float_eq(json.number("pager_cpu_seconds"), 0.25, 1e-9);
  cr_expect_float_eq(json.number("fault_latency_us/p50"), 10, 0.7);
  cr_expect_float_eq(json.number("fault_latency_us/p99"), 900, 63);
  cr_expect(json.text("nodes/0/url") == "tcp://a:1" && json.text("nodes/0/state") == "draining");
  cr_expect_eq(json.count("nodes/0/used_bytes"), kGiB);
}

Test(snapshot, a_block_of_garbage_still_gives_valid_json) {
  Random random{1};
  const auto published = std::make_unique<PublishedStats>();
  const auto job = std::make_unique<PublishedJob>();
  const auto scramble = [&](auto* block) {
    for (std::byte& byte : std::as_writable_bytes(std::span{block, 1})) {
      byte = static_cast<std::byte>(random.next());
    }
  };
  for (int round = 0; round < 50; ++round) {
    scramble(published.get());
    scramble(job.get());
    const Json json{to_json(take_snapshot(*published, *job, 1, 0, Instant{}))};
    cr_expect_leq(json.size("nodes"), RemoteCounters::kMaxNodes);
  }
}

Test(snapshot, any_name_stays_one_string_in_json) {
  const std::string name = "a\"},\\\n\x1b[2J\u009b\u00e9\u6f22";
  const std::string line = JsonObject{}.text("name", name + "\xff").finish();
  cr_expect(Json{line}.text("name") == name + "\ufffd");
  cr_expect_eq(line.find_first_of("\n\x1b\x9b"), std::string::npos);
}

Test(snapshot, printable_text_cannot_act_on_a_terminal) {
  cr_expect(printable("a\x1b[2J\r\n\x7f\u009b\u2028z") == "a?[2J?????z");
  cr_expect(printable("caf\u00e9 \u6f22 \U0001f600") == "caf\u00e9 \u6f22 \U0001f600");
  cr_expect(printable("\xc0\x9b|\xed\xa0\x80|\xf4\x90\x80\x80|\xe6\xbc") ==
            std::string(2, '?') + "|???|????|??");
}

}  // namespace farheap

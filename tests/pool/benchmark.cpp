// Times a pool's decisions and changes of leader beside etcd's, and measures what a client costs a member.
// Usage: pool_benchmark [--brief]. docs/pool.md gives the method. --brief takes too few samples to quote.
#include <poll.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdio>
#include <filesystem>
#include <thread>

#include "core/settings/quantities.h"
#include "tests/pool/etcd_cluster.h"
#include "tests/pool/live_pool.h"
#include "tests/pool/measuring.h"
#include "transport/host/proc_files.h"
#include "transport/os/clock.h"
#include "transport/pool/admin.h"

namespace farheap::testing {
namespace {

using namespace std::chrono_literals;

struct Effort {
  std::size_t decisions;
  std::size_t kills;
  std::size_t clients;
};

// A tenth as many go first, uncounted.
Samples time_each(std::size_t count, const std::function<void()>& action) {
  for (std::size_t warming = 0; warming < count / 10; ++warming) action();
  Samples samples;
  while (samples.size() < count) {
    const Instant start = monotonic_now();
    action();
    samples.add(monotonic_now() - start);
  }
  return samples;
}

void print(const char* name, const Samples& samples) {
  std::printf("%-52s %9s %9s %8zu\n", name, format_duration(samples.median()).c_str(),
              format_duration(samples.percentile(99)).c_str(), samples.size());
  std::fflush(stdout);
}

double ratio(Duration above, Duration below) { return std::chrono::duration<double>{above} / below; }

PoolAdmin admin_of(LivePool& pool) {
  return must(PoolAdmin::connect({must(parse_node_url(pool[0].url()))}, {}));
}

// One 40-byte READ from a member.
Samples time_round_trips(const Member& member, std::size_t count) {
  const std::unique_ptr<Session> session = must(connect_to_member(member, {}));
  const std::unique_ptr<AcceptorLink> link = must(open_log(*session, std::nullopt));
  return time_each(count, [&] {
    link->add_read_head();
    link->post();
    while (!link->idle()) {
      if (link->broken()) throw std::runtime_error{"a member went away"};
      if (link->channel().arm()) wait_for(link->channel().descriptor(), POLLIN, deadline_in(kPatience));
      link->poll();
    }
  });
}

struct Failovers {
  Samples noticed;  // From SIGKILL until a connection to the leader breaks.
  Samples decided;  // From SIGKILL until a client's next change is decided.
};

Failovers time_pool_failovers(std::size_t kills) {
  Failovers failovers;
  while (failovers.decided.size() < kills) {
    LivePool pool;
    PoolAdmin admin = admin_of(pool);
    for (const Member& member : admin.known().members_of(admin.known().acceptors))
      must(admin.session_with(member));
    time_each(20, [&] { must(admin.decide({})); });
    const std::unique_ptr<Session> watcher = must(connect_to_member(admin.known().members.front(), {}));
    std::this_thread::sleep_for(100ms);

    const Instant start = monotonic_now();
    pool[0].process().signal(SIGKILL);
    wait_for(watcher->descriptor(), POLLRDHUP, deadline_in(kPatience));
    failovers.noticed.add(monotonic_now() - start);
    must(admin.decide({}));
    failovers.decided.add(monotonic_now() - start);
  }
  return failovers;
}

void put_until_done(EtcdClient& client, const std::string& value, Duration retry_after) {
  const Instant deadline = deadline_in(kPatience);
  while (!client.put(value, deadline_in(retry_after))) {
    if (monotonic_now() > deadline) throw std::runtime_error{"etcd decides nothing"};
  }
}

Samples time_etcd_puts(std::size_t count, const std::string& value) {
  const TemporaryDirectory data;
  const EtcdCluster cluster{data.path(), {}};
  EtcdClient client = cluster.connect(cluster.leader());
  return time_each(count, [&] { put_until_done(client, value, kPatience); });
}

Samples time_etcd_failovers(std::size_t kills, const std::string& value, const Arguments& options,
                            Duration retry_after) {
  Samples samples;
  while (samples.size() < kills) {
    const TemporaryDirectory data;
    EtcdCluster cluster{data.path(), options};
    const std::size_t leader = cluster.leader();
    EtcdClient client = cluster.connect((leader + 1) % 3);
    EtcdClient watcher = cluster.connect(leader);
    if (!watcher.is_leader()) continue;

    const Instant start = monotonic_now();
    cluster.process(leader).signal(SIGKILL);
    // As for the pool: a put sent any sooner might still be decided by the dying leader.
    watcher.await_close();
    put_until_done(client, value, retry_after);
    samples.add(monotonic_now() - start);
  }
  return samples;
}

struct Footprint {
  double descriptors = 0;
  double memory_kib = 0;
};

Footprint footprint_of(pid_t pid) {
  const std::string directory = "/proc/" + std::to_string(pid);
  const auto descriptors = std::distance(std::filesystem::directory_iterator{directory + "/fd"}, {});
  const std::uint64_t bytes = proc_field(read_file(directory + "/status"), "RssAnon:").value_or(0);
  return {static_cast<double>(descriptors), static_cast<double>(bytes) / kKiB};
}

// Each client has a session and a channel, as a paging process has with a member.
void measure_clients(std::size_t count) {
  LivePool pool;
  PoolAdmin admin = admin_of(pool);
  const Member member = admin.known().members.back();
  const Footprint member_before = footprint_of(pool[2].process().pid());
  const Footprint own_before = footprint_of(getpid());
  std::vector<std::unique_ptr<Session>> sessions;
  std::vector<std::unique_ptr<Channel>> channels;
  const Samples connecting = time_each(count, [&] {
    sessions.push_back(must(connect_to_member(member, {})));
    channels.push_back(must(sessions.back()->open_channel(deadline_in(kPatience))));
  });
  const Footprint member_after = footprint_of(pool[2].process().pid());
  const Footprint own_after = footprint_of(getpid());

  Samples telling;
  while (telling.size() < 21) {
    std::this_thread::sleep_for(20ms);  // Bulletins in a burst are held back.
    const Instant start = monotonic_now();
    must(admin.decide({}));
    for (const std::unique_ptr<Session>& session : sessions) {
      while (must(from_bulletin(session->bulletin())).version < admin.known().version) {
        if (!session->take_notice()) wait_for(session->descriptor(), POLLIN, deadline_in(kPatience));
      }
    }
    telling.add(monotonic_now() - start);
  }
  const auto clients = static_cast<double>(sessions.size());
  print("client: connect to one member", connecting);
  print(format_text("client: a change reaches all of %zu", sessions.size()).c_str(), telling);
  std::printf(
      "\nAn idle client costs each member %.1f descriptors and %.0f KiB, and each member costs it %.1f and "
      "%.0f KiB.\n",
      (member_after.descriptors - member_before.descriptors) / clients,
      (member_after.memory_kib - member_before.memory_kib) / clients,
      (own_after.descriptors - own_before.descriptors) / clients,
      (own_after.memory_kib - own_before.memory_kib) / clients);
}

void run_benchmark(const Effort& effort) {
  std::printf("%-52s %9s %9s %8s\n", "", "median", "p99", "samples");
  std::optional<LivePool> pool{std::in_place};
  PoolAdmin admin = admin_of(*pool);
  const std::string value = to_bulletin(admin.known());
  const Samples round_trips = time_round_trips(admin.known().members.back(), effort.decisions);
  print("round trip", round_trips);
  const Samples decisions = time_each(effort.decisions, [&] { must(admin.decide({})); });
  print("decision: farheap", decisions);
  pool.reset();
  const Samples puts = time_etcd_puts(effort.decisions, value);
  print("decision: etcd", puts);

  const Failovers failovers = time_pool_failovers(effort.kills);
  print("kill to next decision: farheap", failovers.decided);
  print("  of which failure detection", failovers.noticed);
  const std::size_t etcd_kills = (effort.kills + 2) / 3;
  print("kill to next decision: etcd, default timers", time_etcd_failovers(etcd_kills, value, {}, 10ms));
  print("kill to next decision: etcd, 2 ms beat, 20 ms election",
        time_etcd_failovers(etcd_kills, value, {"--heartbeat-interval=2", "--election-timeout=20"}, 1ms));
  measure_clients(effort.clients);

  std::printf(
      "Decisions are %.1f times as fast as etcd's. A new leader decides after %.0f round trips, %.0f of them "
      "failure detection.\n",
      ratio(puts.median(), decisions.median()), ratio(failovers.decided.median(), round_trips.median()),
      ratio(failovers.noticed.median(), round_trips.median()));
}

}  // namespace
}  // namespace farheap::testing

int main(int argc, char** argv) try {
  const bool brief = argc == 2 && std::string_view{argv[1]} == "--brief";
  if (argc > 1 && !brief) throw std::runtime_error{"usage: pool_benchmark [--brief]"};
  setenv("TMPDIR", "/dev/shm", 1);  // etcd's data goes on tmpfs.
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  setrlimit(RLIMIT_NOFILE, &descriptors);
  using farheap::testing::Effort;
  farheap::testing::run_benchmark(brief ? Effort{200, 1, 20} : Effort{5000, 21, 500});
  return 0;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "pool_benchmark: %s\n", failure.what());
  return 1;
}

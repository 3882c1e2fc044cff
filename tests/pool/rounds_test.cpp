// Counts what a decision costs on real transports. The acceptors are plain nodes with no pool member
// behind them, so nothing but one-sided instructions can take part.
#include <criterion/criterion.h>
#include <poll.h>

#include <thread>

#include "core/pool/change.h"
#include "core/pool/proposer.h"
#include "tests/support/product.h"
#include "transport/os/clock.h"
#include "transport/pool/connection.h"

namespace farheap::testing {
namespace {

template <typename T>
T value_of(Result<T> result) {
  cr_assert(result.ok(), "%s", result.status().message().c_str());
  return std::move(*result);
}

class Acceptor {
 public:
  Acceptor(const std::string& listen, const PoolKeys& keys) {
    const NodeUrl url = value_of(parse_node_url(listen));
    node_ = value_of(Node::create(
        {.listen = {url}, .capacity_bytes = kMiB, .key = keys.key, .admin_key = keys.admin_key}));
    log_ = value_of(node_->create_region(
        kLogRegionName, kLogBytes, url.scheme == Scheme::kRdma ? AtomicRoute::kNic : AtomicRoute::kCpu));
    thread_ = std::thread{[this] { node_->run(); }};
  }
  ~Acceptor() {
    node_->stop();
    thread_.join();
  }

  Member member() const { return as_member(node_->urls().front(), node_->stats()); }
  LogHead head() const { return *reinterpret_cast<const LogHead*>(log_.data()); }

 private:
  std::unique_ptr<Node> node_;
  std::span<std::byte> log_;
  std::thread thread_;
};

struct Acceptors {
  explicit Acceptors(const std::string& listen) {
    std::vector<Member> founders;
    for (auto& node : nodes) {
      node = std::make_unique<Acceptor>(listen, keys);
      founders.push_back(node->member());
    }
    known = value_of(found_pool(1, founders));
  }

  PoolKeys keys{Key::generate(), Key::generate()};
  std::array<std::unique_ptr<Acceptor>, 3> nodes;
  Membership known;
};

class Leader final : public AcceptorLinks {
 public:
  Leader(Acceptors& pool, std::uint32_t seat, const PoolKeys& keys, bool read_only = false)
      : pool_(pool), proposer_(pool.known.acceptors[seat], *this) {
    for (const Member& member : pool.known.members) {
      Session& session = *sessions_.emplace_back(value_of(connect_to_member(member, keys)));
      const OpenedRegion log = value_of(
          session.open_region({.name = kLogRegionName, .read_only = read_only}, deadline_in(kPatience)));
      links[member.id] = value_of(
          AcceptorLink::create(value_of(session.open_channel(deadline_in(kPatience))), log.area, seat));
    }
  }

  AcceptorLink* link_to(const Member& member) override { return links.at(member.id).get(); }

  // Lets each round finish at every acceptor, so that the counts do not depend on which is quickest.
  void finish_round() {
    for (const auto& [id, link] : links) {
      for (link->poll(); !link->idle() && !link->broken(); link->poll()) {
        pollfd ready{.fd = link->channel().descriptor(), .events = POLLIN};
        if (link->channel().arm()) cr_assert_eq(::poll(&ready, 1, 60'000), 1);
      }
    }
  }

  // Checks the rounds, and what each acceptor's channel carried in them.
  void decide(std::uint64_t expected_rounds, std::uint64_t expected_instructions) {
    std::map<MemberId, ChannelCounters> before;
    for (const auto& [id, link] : links) before[id] = link->channel().counters();
    const std::vector<Health> health(pool_.known.members.size());
    proposer_.propose(value_of(next_version(pool_.known, {}, health)));
    std::uint64_t rounds = 0;
    for (; proposer_.advance() != Proposer::Outcome::kDecided; finish_round())
      cr_assert_leq(++rounds, expected_rounds);
    finish_round();
    cr_assert_eq(rounds, expected_rounds);
    for (const auto& [id, link] : links) {
      const ChannelCounters& after = link->channel().counters();
      cr_assert_eq(after.doorbells - before[id].doorbells, expected_rounds);
      cr_assert_eq(after.work_requests - before[id].work_requests, expected_instructions);
    }
    pool_.known = proposer_.value();
  }

 private:
  Acceptors& pool_;
  Proposer proposer_;
  std::vector<std::unique_ptr<Session>> sessions_;

 public:
  std::map<MemberId, std::unique_ptr<AcceptorLink>> links;  // After the sessions, which must outlive them.
};

void count_rounds(const std::string& listen) {
  constexpr std::uint64_t kPrepare = 1;  // A CAS.
  constexpr std::uint64_t kAccept =
      3;  // The payload's WRITE, its CAS, and the CAS that prepares the next slot.
  Acceptors pool{listen};
  Leader first{pool, 0, pool.keys};
  Leader second{pool, 1, pool.keys};
  first.decide(2, kPrepare + kAccept);
  for (std::size_t decision = 0; decision < 3 * kLogWords; ++decision) first.decide(1, kAccept);

  for (const auto& [id, link] : second.links) link->predict_at_least(pool.nodes[1]->head());
  second.decide(2, kPrepare + kAccept);
  second.decide(1, kAccept);
}

void check_that_clients_only_read(const std::string& listen) {
  Acceptors pool{listen};
  Leader{pool, 0, pool.keys}.decide(2, 4);
  const LogHead before = pool.nodes[0]->head();
  const PoolKeys client_keys{pool.keys.key};
  const std::unique_ptr<Session> session = value_of(connect_to_member(pool.known.members[0], client_keys));
  cr_assert_eq(session->open_region({.name = kLogRegionName}, deadline_in(kPatience)).status().error(),
               Error::kDenied);

  Leader client{pool, 1, client_keys, true};
  AcceptorLink& link = *client.link_to(pool.known.members[0]);
  link.add_read_head();
  link.post();
  client.finish_round();
  cr_assert(link.head().words == before.words);
  link.add_prepare({pool.known.version + 1, kMaxBallot});
  link.post();
  client.finish_round();
  cr_assert(link.broken());
  cr_assert(pool.nodes[0]->head().words == before.words);
}

std::string rdma_url() {
  if (rdma_address().empty()) cr_skip_test("needs the Soft-RoCE device of tests/lab/in-guest");
  return "rdma://" + rdma_address() + ":0";
}

}  // namespace

TestSuite(tcp, .timeout = 120);
Test(tcp, a_stable_leader_needs_one_round_and_a_new_one_two) { count_rounds("tcp://127.0.0.1:0"); }
Test(tcp, clients_can_only_read_the_log) { check_that_clients_only_read("tcp://127.0.0.1:0"); }

TestSuite(rdma, .timeout = 120);
Test(rdma, a_stable_leader_needs_one_round_and_a_new_one_two) { count_rounds(rdma_url()); }
Test(rdma, clients_can_only_read_the_log) { check_that_clients_only_read(rdma_url()); }

}  // namespace farheap::testing

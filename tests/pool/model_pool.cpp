#include "tests/pool/model_pool.h"

namespace farheap::testing {

ModelNode::ModelNode(ModelPool& pool, Member member) : self(std::move(member)), pool_(pool) {
  log->owner = self.id;
}

AcceptorLink* ModelNode::link_to(const Member& member) {
  const auto found = links.find(member.id);
  if (found != links.end()) return found->second.get();
  const ModelNode* peer = pool_.find(member.id);
  if (peer == nullptr || !pool_.connected(self.url.port, peer->self.url.port)) return nullptr;
  return (links[member.id] = pool_.connect(*this, *peer)).get();
}

Health ModelNode::health_of(MemberId id) const {
  return suspects.contains(id) ? Health::kSilent : Health::kAlive;
}

void ModelNode::on_new_version(const Membership& membership) { pool_.referee.on_learned(membership); }

void ModelNode::advance() {
  std::erase_if(links,
                [](const auto& entry) { return entry.second->broken() || !entry.second->can_propose(); });
  for (const auto& [id, link] : links) link->poll();
  if (replica) replica->advance(pool_.now);
}

ModelPool::ModelPool(std::size_t founders, std::size_t places, BrokenRule broken_rule)
    : rule(broken_rule), nodes(places), cut_off(places), last_at_(places) {
  std::vector<Member> members;
  for (std::size_t place = 0; place < founders; ++place) {
    start(place);
    members.push_back(nodes[place]->self);
  }
  const Membership first = *found_pool(1, members);
  for (std::size_t place = 0; place < founders; ++place) {
    nodes[place]->replica.emplace(members[place].id, first, *nodes[place]);
  }
}

void ModelPool::crash(std::size_t place) {
  nodes[place].reset();
  for (const Wire& wire : wires) {
    if (wire.to == place) wire.connection->close();
  }
}

void ModelPool::start(std::size_t place) {
  if (rule != BrokenRule::kRestartKeepsIdentity || last_at_[place].id == MemberId::kNone) {
    last_at_[place] = model_member(++last_id_, place);
  }
  nodes[place] = std::make_unique<ModelNode>(*this, last_at_[place]);
}

void ModelPool::announce(std::size_t from, std::size_t to) {
  if (!nodes[from] || !nodes[to] || !connected(from, to)) return;
  const std::optional<Replica>& sender = nodes[from]->replica;
  std::optional<Replica>& receiver = nodes[to]->replica;
  if (!sender) return;
  if (!receiver) receiver.emplace(nodes[to]->self.id, sender->known(), *nodes[to]);
  receiver->learn(sender->known());
}

std::uint64_t ModelPool::submit(std::size_t place, Change change) {
  if (std::optional<Replica>& replica = nodes[place]->replica)
    replica->submit(++last_ticket_, std::move(change), now);
  nodes[place]->advance();
  return last_ticket_;
}

ModelNode* ModelPool::find(MemberId id) const {
  for (const auto& node : nodes) {
    if (node && node->self.id == id) return node.get();
  }
  return nullptr;
}

std::unique_ptr<AcceptorLink> ModelPool::connect(const ModelNode& from, const ModelNode& to) {
  wires.push_back(
      {std::make_shared<ModelConnection>(to.log, referee, rule), from.self.url.port, to.self.url.port});
  return ModelConnection::open(wires.back().connection, from.self.url.port);
}

bool ModelPool::run_round() {
  bool busy = false;
  std::erase_if(wires, [&](const Wire& wire) {
    if (!connected(wire.from, wire.to)) return false;
    while (wire.connection->execute()) busy = true;
    wire.connection->deliver();
    if (wire.connection->severed()) wire.connection->close();
    return wire.connection->severed();
  });
  for (const auto& node : nodes) {
    if (node) node->advance();
  }
  return busy;
}

unsigned ModelPool::run_until_quiet() {
  for (const auto& node : nodes) {
    if (node) node->advance();
  }
  unsigned rounds = 0;
  while (run_round()) ++rounds;
  return rounds;
}

void ModelPool::run_for(Duration duration) {
  constexpr Duration kStep = std::chrono::milliseconds{100};
  for (const Instant end = now + duration; now < end; now += kStep) {
    run_until_quiet();
    for (std::size_t from = 0; from < nodes.size(); ++from) {
      for (std::size_t to = 0; to < nodes.size(); ++to) announce(from, to);
    }
  }
}

}  // namespace farheap::testing

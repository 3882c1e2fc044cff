// For ThreadSanitizer: members in one process are founded, joined, drained and told to stop.
#include <cstdio>

#include "transport/pool/admin.h"
#include "transport/pool/member.h"

namespace farheap {
namespace {

class RunningMember {
 public:
  explicit RunningMember(const std::vector<NodeUrl>& seeds = {})
      : node_(
            std::move(*Node::create({.listen = {{.host = "127.0.0.1", .port = 0}}, .capacity_bytes = kMiB}))),
        member_(*node_, {}) {
    if (!seeds.empty()) CHECK(member_.join(seeds, std::nullopt).ok());
    thread_ = std::thread{[this] { node_->run(); }};
  }
  ~RunningMember() {
    node_->terminate();
    thread_.join();
  }

  const NodeUrl& url() const { return node_->urls().front(); }

 private:
  std::unique_ptr<Node> node_;
  PoolMember member_;
  std::thread thread_;
};

void exercise() {
  const std::array<RunningMember, 3> founders{RunningMember{}, RunningMember{}, RunningMember{}};
  Result<PoolAdmin> admin = PoolAdmin::found({founders[0].url(), founders[1].url(), founders[2].url()}, {});
  CHECK(admin.ok());
  for (const RunningMember& founder : founders) {
    const RunningMember joiner{{founder.url()}};
    const Member member = *admin->find_member(founder.url());
    CHECK(admin->change({Change::Kind::kDrain, member}).ok());
    CHECK(admin->read_log());
    CHECK(!admin->known().is_acceptor(member.id));
    CHECK(admin->change({Change::Kind::kReactivate, member}).ok());
  }
}

}  // namespace
}  // namespace farheap

int main() {
  farheap::set_log_sink(
      {.write = [](std::string_view line) { std::fwrite(line.data(), 1, line.size(), stderr); }});
  farheap::exercise();
}

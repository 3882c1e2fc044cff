#include "transport/pool/departure.h"

#include <mutex>
#include <thread>
#include <utility>

#include "transport/pool/drain.h"

namespace farheap {
namespace {

// Before the member says why it cannot stop yet.
constexpr Duration kPatience = std::chrono::seconds{10};
constexpr Duration kRetryDelay = std::chrono::milliseconds{250};

Member listing_of(const Node& node, const Membership& known) {
  const NodeStats stats = node.stats();
  const Member* listed = known.find(MemberId{stats.incarnation});
  return listed != nullptr ? *listed : as_member(node.urls().front(), stats);
}

}  // namespace

class Departure::Work {
 public:
  Work(Node& node, Membership known, const PoolKeys& keys)
      : node_(&node), self_(listing_of(node, known)), admin_(std::move(known), keys) {}

  void run() {
    if (holds_memory()) drain();
    const Status left = admin_.change({Change::Kind::kRemove, self_});
    const std::lock_guard lock{mutex_};
    if (node_ == nullptr) return;
    // kInvalid: this was the last live member, and the pool ends with it.
    if (!left.ok() && left.error() != Error::kInvalid) {
      log_line("pool: stopping while still listed as a member: %s", left.message().c_str());
    }
    node_->stop();
  }

  void abandon() {
    const std::lock_guard lock{mutex_};
    node_ = nullptr;
  }

 private:
  bool holds_memory() {
    const std::lock_guard lock{mutex_};
    return node_ != nullptr && node_->stats().used_bytes > 0;
  }

  // Clients hear of the drain from the node itself, so this works even when the log cannot be changed.
  void drain() {
    log_line("pool: draining before stopping; a second signal stops at once, and loses what is still here");
    if (Status status = admin_.change({Change::Kind::kDrain, self_}); !status.ok()) {
      log_line("pool: draining without a record of it: %s", status.message().c_str());
    }
    for (Error last_reason = Error::kNone; holds_memory(); std::this_thread::sleep_for(kRetryDelay)) {
      const Status status =
          await_drained(admin_, self_, kPatience, [this](const Holders&) { return holds_memory(); });
      if (status.ok() || !holds_memory()) return;
      if (std::exchange(last_reason, status.error()) != status.error()) {
        log_line("pool: still serving: %s", status.message().c_str());
      }
    }
  }

  std::mutex mutex_;
  Node* node_;  // Null once abandoned.
  Member self_;
  PoolAdmin admin_;
};

Departure::Departure(Node& node, Membership known, const PoolKeys& keys)
    : work_(std::make_shared<Work>(node, std::move(known), keys)) {
  std::thread{&Work::run, work_}.detach();
}

Departure::~Departure() { work_->abandon(); }

}  // namespace farheap

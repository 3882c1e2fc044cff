// The state behind fake_verbs.h, shared by its set-up verbs and its data path. Hold `mutex` to touch it.
#pragma once

#include <infiniband/verbs.h>

#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace farheap::testing::fake {

struct Context : ibv_context {
  pid_t owner = 0;
  int children = 0;
};

struct Domain : ibv_pd {
  int children = 0;
};

struct Region : ibv_mr {
  int access = 0;
};

struct Report {
  ibv_wc completion{};
  std::uint64_t frees_up_to = 0;
};

struct CompletionQueue : ibv_cq {
  std::deque<Report> reports;
  bool armed = false;
  unsigned unacknowledged = 0;
  int users = 0;
};

struct EventChannel : ibv_comp_channel {
  std::deque<CompletionQueue*> events;
};

struct Request {
  ibv_send_wr work{};
  std::vector<ibv_sge> pieces;
  std::uint64_t number = 0;
};

struct QueuePair : ibv_qp {
  ibv_qp_cap capacity{};
  unsigned access = 0;
  ibv_qp_attr receiving{};
  ibv_qp_attr sending{};
  std::uint64_t posted = 0;
  std::uint64_t freed = 0;
  std::vector<Request> waiting;
};

struct Fabric {
  std::mutex mutex;
  std::map<std::uint32_t, Region*> regions;
  std::map<std::uint32_t, QueuePair*> queue_pairs;
  std::uint32_t last_number = 0;
  std::size_t client_locked_bytes = 0;
  std::uint32_t usable_gid = 3;
  int devices = 3;
  ibv_qp_attr last_path{};
  bool held = false;
  std::vector<std::string> violations;
};
Fabric& fabric();

// Records a violation unless `condition` holds, and returns it.
bool require(bool condition, const char* rule);

// Locks the fabric for a verb on an object of `context`.
std::unique_lock<std::mutex> enter(ibv_context* context);

int post_send(ibv_qp* queue, ibv_send_wr* first, ibv_send_wr** rejected);
int poll_cq(ibv_cq* queue, int room, ibv_wc* completions);
int req_notify_cq(ibv_cq* queue, int solicited_only);

}  // namespace farheap::testing::fake

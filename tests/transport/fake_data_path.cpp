#include <sys/eventfd.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "tests/transport/fake_device.h"
#include "tests/transport/fake_verbs.h"

namespace farheap::testing::fake {
namespace {

bool is_atomic(const ibv_send_wr& work) {
  return work.opcode == IBV_WR_ATOMIC_CMP_AND_SWP || work.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

bool allows(const ibv_pd* domain, std::uint32_t key, std::uint64_t address, std::uint64_t bytes, int access) {
  const auto found = fabric().regions.find(key);
  if (found == fabric().regions.end()) return false;
  const Region& region = *found->second;
  const std::uint64_t offset = address - reinterpret_cast<std::uintptr_t>(region.addr);
  return region.pd == domain && (region.access & access) == access && offset <= region.length &&
         bytes <= region.length - offset;
}

const QueuePair* peer_of(const QueuePair& queue) {
  const auto found = fabric().queue_pairs.find(queue.receiving.dest_qp_num);
  if (found == fabric().queue_pairs.end()) return nullptr;
  const QueuePair& peer = *found->second;
  if (peer.state < IBV_QPS_RTR || peer.state == IBV_QPS_ERR || peer.receiving.dest_qp_num != queue.qp_num)
    return nullptr;
  require(peer.receiving.rq_psn == queue.sending.sq_psn, "the ends disagree on the first packet number");
  require(peer.receiving.path_mtu == queue.receiving.path_mtu, "the ends disagree on the MTU");
  require(queue.sending.max_rd_atomic <= peer.receiving.max_dest_rd_atomic,
          "more reads in flight than the responder takes");
  return &peer;
}

ibv_wc_status check(const QueuePair& queue, const Request& request) {
  if (queue.state == IBV_QPS_ERR) return IBV_WC_WR_FLUSH_ERR;
  const ibv_send_wr& work = request.work;
  const bool writes = work.opcode == IBV_WR_RDMA_WRITE;
  std::uint64_t bytes = 0;
  for (const ibv_sge& piece : request.pieces) {
    bytes += piece.length;
    const bool registered =
        allows(queue.pd, piece.lkey, piece.addr, piece.length, writes ? 0 : IBV_ACCESS_LOCAL_WRITE);
    if (!require(registered, "a segment lies outside its registration")) return IBV_WC_LOC_PROT_ERR;
  }
  const QueuePair* const peer = peer_of(queue);
  if (peer == nullptr) return IBV_WC_RETRY_EXC_ERR;
  const int access = is_atomic(work) ? IBV_ACCESS_REMOTE_ATOMIC
                     : writes        ? IBV_ACCESS_REMOTE_WRITE
                                     : IBV_ACCESS_REMOTE_READ;
  const std::uint64_t address = is_atomic(work) ? work.wr.atomic.remote_addr : work.wr.rdma.remote_addr;
  const std::uint32_t key = is_atomic(work) ? work.wr.atomic.rkey : work.wr.rdma.rkey;
  if ((peer->access & access) == 0 || (is_atomic(work) && (bytes != 8 || address % 8 != 0)))
    return IBV_WC_REM_INV_REQ_ERR;
  return bytes == 0 || allows(peer->pd, key, address, bytes, access) ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR;
}

void transfer(const Request& request) {
  const ibv_send_wr& work = request.work;
  if (is_atomic(work)) {
    auto& word = *reinterpret_cast<std::uint64_t*>(work.wr.atomic.remote_addr);
    const std::uint64_t old = word;
    if (work.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) word += work.wr.atomic.compare_add;
    if (work.opcode == IBV_WR_ATOMIC_CMP_AND_SWP && old == work.wr.atomic.compare_add)
      word = work.wr.atomic.swap;
    std::memcpy(reinterpret_cast<void*>(request.pieces[0].addr), &old, sizeof old);
    return;
  }
  auto* remote = reinterpret_cast<std::byte*>(work.wr.rdma.remote_addr);
  for (const ibv_sge& piece : request.pieces) {
    auto* const local = reinterpret_cast<std::byte*>(piece.addr);
    const bool writes = work.opcode == IBV_WR_RDMA_WRITE;
    std::memcpy(writes ? remote : local, writes ? local : remote, piece.length);
    remote += piece.length;
  }
}

void report(QueuePair& queue, const Request& request, ibv_wc_status status) {
  if (status == IBV_WC_SUCCESS && (request.work.send_flags & IBV_SEND_SIGNALED) == 0) return;
  auto& completions = *static_cast<CompletionQueue*>(queue.send_cq);
  require(std::ssize(completions.reports) < completions.cqe, "a completion queue overflowed");
  completions.reports.push_back(
      {{.wr_id = request.work.wr_id, .status = status, .qp_num = queue.qp_num}, request.number});
  if (!std::exchange(completions.armed, false)) return;
  static_cast<EventChannel*>(completions.channel)->events.push_back(&completions);
  ::eventfd_write(completions.channel->fd, 1);
}

void run(QueuePair& queue) {
  const std::vector<Request> requests = std::exchange(queue.waiting, {});
  std::vector<const Request*> late_reads;
  const auto finish_reads = [&] {
    for (const Request* read : std::exchange(late_reads, {})) transfer(*read);
  };
  for (const Request& request : requests) {
    const ibv_wc_status status = check(queue, request);
    report(queue, request, status);  // Nobody sees it before the lock is released.
    if ((request.work.send_flags & IBV_SEND_FENCE) != 0) finish_reads();
    if (status != IBV_WC_SUCCESS) {
      queue.state = IBV_QPS_ERR;
    } else if (request.work.opcode == IBV_WR_RDMA_READ) {
      late_reads.push_back(&request);
    } else {
      transfer(request);
    }
  }
  finish_reads();
}

bool is_acceptable(const QueuePair& queue, const Request& request) {
  std::uint64_t bytes = 0;
  for (const ibv_sge& piece : request.pieces) bytes += piece.length;
  return require(queue.state >= IBV_QPS_RTS, "a post before the queue pair is ready") &&
         require(queue.posted - queue.freed < queue.capacity.max_send_wr, "the send queue overflowed") &&
         require(request.pieces.size() <= queue.capacity.max_send_sge, "too many segments") &&
         require(std::ranges::count(request.pieces, 0U, &ibv_sge::length) == 0, "an empty segment") &&
         require((request.work.send_flags & IBV_SEND_INLINE) == 0 || bytes <= queue.capacity.max_inline_data,
                 "inline data that was not granted");
}

}  // namespace

int post_send(ibv_qp* queue, ibv_send_wr* first, ibv_send_wr** rejected) {
  const auto lock = enter(queue->context);
  auto& pair = *static_cast<QueuePair*>(queue);
  for (ibv_send_wr* work = first; work != nullptr; work = work->next) {
    Request request{
        .work = *work, .pieces = {work->sg_list, work->sg_list + work->num_sge}, .number = pair.posted + 1};
    if (!is_acceptable(pair, request)) {
      *rejected = work;
      return ENOMEM;
    }
    ++pair.posted;
    pair.waiting.push_back(std::move(request));
  }
  if (!fabric().held) run(pair);
  return 0;
}

int poll_cq(ibv_cq* queue, int room, ibv_wc* completions) {
  const auto lock = enter(queue->context);
  auto& reports = static_cast<CompletionQueue*>(queue)->reports;
  int count = 0;
  for (; count < room && !reports.empty(); reports.pop_front()) {
    completions[count++] = reports.front().completion;
    const auto pair = fabric().queue_pairs.find(reports.front().completion.qp_num);
    if (pair != fabric().queue_pairs.end()) pair->second->freed = reports.front().frees_up_to;
  }
  return count;
}

int req_notify_cq(ibv_cq* queue, int solicited_only) {
  const auto lock = enter(queue->context);
  static_cast<CompletionQueue*>(queue)->armed =
      require(solicited_only == 0, "one-sided completions are never solicited");
  return 0;
}

}  // namespace farheap::testing::fake

namespace farheap::testing {

void hold_fake_wire(bool held) {
  const std::lock_guard lock{fake::fabric().mutex};
  fake::fabric().held = held;
  if (held) return;
  for (const auto& [number, queue] : fake::fabric().queue_pairs) fake::run(*queue);
}

}  // namespace farheap::testing

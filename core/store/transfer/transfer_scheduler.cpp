#include "core/store/transfer/transfer_scheduler.h"

#include <algorithm>
#include <utility>

#include "core/base/workers.h"
#include "core/settings/quantities.h"

namespace farheap {
namespace {

constexpr Duration kWorkToCheckPage = std::chrono::nanoseconds{250};

}  // namespace

std::size_t TransferScheduler::Task::strikes_against(NodeId node) const {
  return std::count(strikes.begin(), strikes.begin() + strike_count, node);
}

void TransferScheduler::Queue::push_back(Task& task) {
  task.next = nullptr;
  (empty() ? first_ : last_->next) = &task;
  last_ = &task;
}

void TransferScheduler::Queue::push_front(Task& task) {
  if (empty()) last_ = &task;
  task.next = first_;
  first_ = &task;
}

void TransferScheduler::Queue::remove(Task& task) {
  Task* before = nullptr;
  for (Task* other = first_; other != &task; other = other->next) before = other;
  (before == nullptr ? first_ : before->next) = task.next;
  if (last_ == &task) last_ = before;
}

TransferScheduler::TransferScheduler(const StoreOptions& options, NodeSet& nodes, SlabTable& slabs,
                                     RemoteCounters& counters)
    : options_(options), nodes_(nodes), slabs_(slabs), counters_(counters) {
  tasks_.reserve(kMaxTransfers);
  arrivals_.reserve(NodeLink::kMaxReaped);
}

void TransferScheduler::submit(Transfer& transfer) {
  CHECK(transfer.pages.size() <= kMaxTransferPages);
  CHECK(transfer.key != nullptr || transfer.kind == Transfer::Kind::kWrite);
  transfer.loss.clear();
  if (spare_.empty()) {
    CHECK(tasks_.size() < kMaxTransfers);
    spare_.push_front(tasks_.emplace_back());
  }
  Task& task = *spare_.first();
  spare_.remove(task);
  task = {.transfer = &transfer, .queued = true};
  switch (transfer.kind) {
    case Transfer::Kind::kDemand: demands_.push_back(task); break;
    case Transfer::Kind::kPrefetch: prefetches_.push_back(task); break;
    case Transfer::Kind::kWrite: writes_.push_back(task); break;
  }
  (transfer.kind == Transfer::Kind::kDemand ? demands_blocked_ : bulk_blocked_) = false;
}

void TransferScheduler::promote(const Transfer& transfer) {
  const auto task = std::ranges::find(tasks_, &transfer, &Task::transfer);
  if (task == tasks_.end() || task->promoted || transfer.kind != Transfer::Kind::kPrefetch) return;
  task->promoted = true;
  if (task->queued) {
    prefetches_.remove(*task);
    prefetches_.push_front(*task);
    bulk_blocked_ = false;
  }
  if (task->pieces == 0) return;
  for (NodeView& node : nodes_.all()) node.link.promote(this, cookie_of(*task), options_.redundancy > 1);
}

void TransferScheduler::start_demands(Instant now) {
  bool blocked = false;
  // One node's full lane must not hold up reads from the others, so every task gets a turn.
  for (Task* task = demands_.first(); task != nullptr;) {
    Task* const next = task->next;
    task->began = std::min(task->began, now);
    std::size_t budget = kMaxTransferPages;
    blocked |= !start(demands_, *task, budget, now);
    task = next;
  }
  demands_blocked_ = blocked;
}

void TransferScheduler::start_bulk(std::size_t pages, Instant now) {
  const bool awaited = !prefetches_.empty() && prefetches_.first()->promoted;
  writes_first_ = !writes_first_;
  const std::array queues = {&prefetches_, &writes_};
  for (std::size_t turn = 0; turn < queues.size(); ++turn) {
    Queue& queue = *queues[(turn + (writes_first_ && !awaited ? 1 : 0)) % queues.size()];
    while (!queue.empty() && pages > 0 && start(queue, *queue.first(), pages, now)) {
    }
  }
  bulk_blocked_ = pages > 0;
}

// Returns true once the task has left the queue.
bool TransferScheduler::start(Queue& queue, Task& task, std::size_t& budget, Instant now) {
  const Transfer& transfer = *task.transfer;
  Step step = Step::kQueued;
  while (task.cursor < transfer.pages.size() && !task.failed) {
    if (task.verified[task.cursor]) {
      ++task.cursor;
      continue;
    }
    if (budget == 0) return false;
    std::span<const PageIo> run = next_run(task, kMaxPiecePages);
    step = transfer.kind == Transfer::Kind::kWrite ? start_write(task, run) : start_read(task, run, now);
    if (step == Step::kBlocked) return false;
    task.failed = step == Step::kImpossible;
    if (task.failed) break;
    task.cursor += run.size();
    budget -= std::min(budget, run.size());
  }
  queue.remove(task);
  task.queued = false;
  if (task.pieces > 0) return true;
  if (step == Step::kImpossible && transfer.kind == Transfer::Kind::kDemand && transfer.loss.empty()) {
    task.failed = false;
    task.queued = true;
    parked_.push_back(task);
  } else {
    end_round(task);
  }
  return true;
}

std::span<const PageIo> TransferScheduler::next_run(const Task& task, std::size_t most) {
  const std::span<const PageIo> rest = task.transfer->pages.subspan(task.cursor);
  const auto first = static_cast<std::uint32_t>(rest.front().slot);
  most = std::min<std::size_t>({most, rest.size(), kMaxSlabPages - place_of(rest.front().slot)});
  if (task.strike_count > 0) most = 1;
  std::size_t count = 1;
  while (count < most && rest[count].slot == Slot{first + static_cast<std::uint32_t>(count)} &&
         !task.verified[task.cursor + count]) {
    ++count;
  }
  return rest.first(count);
}

TransferScheduler::Step TransferScheduler::start_read(Task& task, std::span<const PageIo>& run, Instant now) {
  const bool demand = task.transfer->kind == Transfer::Kind::kDemand;
  const Source source = choose_source(task, slabs_[slab_id_of(run.front().slot)], now);
  if (source.copy == nullptr) {
    if (demand) task.transfer->loss = describe_loss(task, now);
    return Step::kImpossible;
  }
  NodeLink& link = nodes_[source.copy->node].link;
  const LaneKind lane = demand ? LaneKind::kUrgent : LaneKind::kBulk;
  if (!link.has_room(lane)) return Step::kBlocked;
  run = run.first(link.fit(run));
  Piece piece = piece_for(task, *source.copy, run);
  piece.may_fail_over = demand && source.has_alternative;
  link.enqueue(lane, piece);
  if (task.promoted) link.promote(this, piece.cookie, source.has_alternative);
  return Step::kQueued;
}

TransferScheduler::Step TransferScheduler::start_write(Task& task, std::span<const PageIo>& run) {
  const Slab& slab = slabs_[slab_id_of(run.front().slot)];
  if (!slabs_.takes_writes(slab)) return Step::kImpossible;
  for (const SlabCopy& copy : slab.copies) {
    const NodeLink& link = nodes_[copy.node].link;
    if (!link.has_room(LaneKind::kBulk)) return Step::kBlocked;
    run = run.first(link.fit(run));
  }
  for (const SlabCopy& copy : slab.copies)
    nodes_[copy.node].link.enqueue(LaneKind::kBulk, piece_for(task, copy, run));
  return Step::kQueued;
}

Piece TransferScheduler::piece_for(Task& task, const SlabCopy& copy, std::span<const PageIo> run) {
  ++task.pieces;
  return {.owner = this,
          .cookie = cookie_of(task),
          .node = copy.node,
          .opcode = task.transfer->kind == Transfer::Kind::kWrite ? Opcode::kWrite : Opcode::kRead,
          .ends_batch = task.cursor + run.size() == task.transfer->pages.size(),
          .area = copy.area,
          .place = copy.page_of(place_of(run.front().slot)),
          .pages = run};
}

// The copy that has been wrong least often, and among those the quickest.
TransferScheduler::Source TransferScheduler::choose_source(const Task& task, const Slab& slab, Instant now) {
  const bool struck = task.strike_count > 0 && task.struck_page == task.cursor;
  const auto strikes = [&](const SlabCopy& copy) { return struck ? task.strikes_against(copy.node) : 0; };
  const auto rank = [&](const SlabCopy& copy) {
    return std::pair(strikes(copy), nodes_[copy.node].link.latency(now));
  };
  Source source;
  for (const SlabCopy& copy : slab.copies) {
    NodeView& node = nodes_[copy.node];
    if (node.reach == Reach::kIdle) nodes_.wake(node, now);
    if (!copy.complete || !node.up() || strikes(copy) >= kReadsPerCopy) continue;
    source.has_alternative = source.copy != nullptr;
    if (source.copy == nullptr || rank(copy) < rank(*source.copy)) source.copy = &copy;
  }
  return source;
}

// No copy of the task's next page can be read now. Empty if one may yet be in time.
std::string TransferScheduler::describe_loss(const Task& task, Instant now) const {
  const Slab& slab = slabs_[slab_id_of(task.transfer->pages[task.cursor].slot)];
  const bool struck = task.strike_count > 0 && task.struck_page == task.cursor;
  std::string awaited;
  std::string wrong;
  for (const SlabCopy& copy : slab.copies) {
    const NodeView& node = nodes_[copy.node];
    if (!copy.complete) continue;
    if (struck && task.strikes_against(copy.node) >= kReadsPerCopy) {
      wrong += (wrong.empty() ? "" : " and ") + node.name;
    } else if (now - task.began < options_.timeout && !node.has_expired(options_.timeout, now)) {
      return {};
    } else {
      awaited += (awaited.empty() ? "" : "; ") + node.account();
    }
  }
  const char* const advice =
      options_.redundancy == 1 ? "FARHEAP_REDUNDANCY=2 survives the loss of a node" : "No other copy is left";
  if (!awaited.empty()) {
    return format_text("a far page is lost: no answer within FARHEAP_TIMEOUT (%s) from %s. %s",
                       format_duration(options_.timeout).c_str(), awaited.c_str(), advice);
  }
  if (!wrong.empty()) {
    return format_text("a far page is lost: it is corrupt on %s, and fails its checksum at every read. %s",
                       wrong.c_str(), advice);
  }
  return format_text("a far page is lost: %s. %s", slab.loss.c_str(), advice);
}

void TransferScheduler::on_finished(const Piece& piece, PieceResult outcome) {
  Task& task = tasks_[piece.cookie];
  on_room();
  if (outcome != PieceResult::kDone) task.failed = true;
  if (piece.opcode == Opcode::kRead && outcome == PieceResult::kDone) return arrivals_.push_back({piece});
  if (piece.opcode == Opcode::kRead && outcome == PieceResult::kRefused) judge({piece});
  end_piece(task);
}

void TransferScheduler::end_piece(Task& task) {
  if (--task.pieces == 0 && !task.queued) end_round(task);
}

void TransferScheduler::check_arrivals() {
  Duration work{};
  for (const ArrivedPiece& arrived : arrivals_) work += arrived.piece.pages.size() * kWorkToCheckPage;
  parallel_for(arrivals_.size(), work, [this](std::size_t index) {
    auto& [piece, is_sound] = arrivals_[index];
    const FingerprintKey& key = *tasks_[piece.cookie].transfer->key;
    for (std::size_t page = 0; page < piece.pages.size(); ++page)
      is_sound[page] = fingerprint_of(key, piece.pages[page].frame) == piece.pages[page].fingerprint;
  });
  for (const ArrivedPiece& arrived : arrivals_) {
    judge(arrived);
    end_piece(tasks_[arrived.piece.cookie]);
  }
  arrivals_.clear();
}

void TransferScheduler::judge(const ArrivedPiece& arrived) {
  const Piece& piece = arrived.piece;
  Task& task = tasks_[piece.cookie];
  const std::size_t first = piece.pages.data() - task.transfer->pages.data();
  for (std::size_t index = first; index < first + piece.pages.size(); ++index) {
    const bool struck = task.strike_count > 0 && task.struck_page == index;
    if (arrived.is_sound[index - first]) {
      task.verified[index] = true;
      if (struck) mend_struck_page(task, piece.node);
    } else {
      counters_.checksum_failures.add();
      task.failed = true;
      if (task.strike_count == 0) task.struck_page = index;
      // Only a slab that keeps moving fills the list, and then its oldest strike is of no more use.
      if (task.struck_page == index && task.strike_count == task.strikes.size()) {
        std::shift_left(task.strikes.begin(), task.strikes.end(), 1);
        --task.strike_count;
      }
      if (task.struck_page == index) task.strikes[task.strike_count++] = piece.node;
    }
  }
}

void TransferScheduler::mend_struck_page(Task& task, NodeId good_node) {
  const PageIo& page = task.transfer->pages[task.struck_page];
  for (const SlabCopy& copy : slabs_[slab_id_of(page.slot)].copies) {
    if (copy.node == good_node || !copy.complete || task.strikes_against(copy.node) == 0) continue;
    repair_.mend(nodes_[copy.node].link, copy.node, copy.area, copy.page_of(place_of(page.slot)), page.frame);
  }
  task.strike_count = 0;
}

void TransferScheduler::end_round(Task& task) {
  if (!task.failed || task.transfer->kind != Transfer::Kind::kDemand || !task.transfer->loss.empty()) {
    task.transfer->failed = task.failed;
    finished_.push_back(task);
    return;
  }
  task.failed = false;
  task.cursor = 0;
  task.queued = true;
  demands_.push_back(task);
}

std::size_t TransferScheduler::take_finished(std::span<Transfer*> finished) {
  std::size_t count = 0;
  while (count < finished.size() && !finished_.empty()) {
    Task& task = *finished_.first();
    finished_.remove(task);
    finished[count++] = std::exchange(task.transfer, nullptr);
    spare_.push_front(task);
  }
  return count;
}

void TransferScheduler::retry_parked() {
  while (!parked_.empty()) {
    Task& task = *parked_.first();
    parked_.remove(task);
    task.cursor = 0;
    demands_.push_back(task);
  }
  on_room();
}

Instant TransferScheduler::parked_deadline() const {
  Instant earliest = kNever;
  for (const Task* task = parked_.first(); task != nullptr; task = task->next) {
    earliest = std::min(earliest, task->began + options_.timeout);
  }
  return earliest;
}

}  // namespace farheap

#include "core/placement/mover.h"

#include <algorithm>
#include <utility>

#include "core/settings/quantities.h"

namespace farheap {

std::size_t Mover::Job::strikes_against(NodeId node) const {
  return std::count(strikes.begin(), strikes.begin() + strike_count, node);
}

void Mover::Queue::push_back(Job& job) {
  job.next = nullptr;
  (empty() ? first_ : last_->next) = &job;
  last_ = &job;
}

void Mover::Queue::push_front(Job& job) {
  if (empty()) last_ = &job;
  job.next = first_;
  first_ = &job;
}

void Mover::Queue::remove(Job& job) {
  Job* before = nullptr;
  for (Job* other = first_; other != &job; other = other->next) before = other;
  (before == nullptr ? first_ : before->next) = job.next;
  if (last_ == &job) last_ = before;
}

Mover::Mover(const StoreOptions& options, NodeSet& nodes, SlabTable& slabs, RemoteCounters& counters)
    : options_(options), nodes_(nodes), slabs_(slabs), counters_(&counters) {
  jobs_.reserve(kMaxTransfers);
}

void Mover::submit(Transfer& transfer) {
  CHECK(transfer.pages.size() <= kMaxTransferPages);
  if (spare_.empty()) {
    CHECK(jobs_.size() < kMaxTransfers);
    spare_.push_front(jobs_.emplace_back());
  }
  Job& job = *spare_.first();
  spare_.remove(job);
  job = {.transfer = &transfer, .queued = true};
  switch (transfer.kind) {
    case Transfer::Kind::kDemand: demands_.push_back(job); break;
    case Transfer::Kind::kPrefetch: prefetches_.push_back(job); break;
    case Transfer::Kind::kWrite: writes_.push_back(job); break;
  }
  (transfer.kind == Transfer::Kind::kDemand ? demands_blocked_ : bulk_blocked_) = false;
}

void Mover::promote(const Transfer& transfer) {
  const auto job = std::ranges::find(jobs_, &transfer, &Job::transfer);
  if (job == jobs_.end() || job->promoted || transfer.kind != Transfer::Kind::kPrefetch) return;
  job->promoted = true;
  if (job->queued) {
    prefetches_.remove(*job);
    prefetches_.push_front(*job);
    bulk_blocked_ = false;
  }
  if (job->pieces == 0) return;
  for (NodeView& node : nodes_.all()) node.link.promote(this, cookie_of(*job), options_.redundancy > 1);
}

void Mover::start_demands(Instant now) {
  bool blocked = false;
  // One node's full lane must not hold up reads from the others, so every job gets a turn.
  for (Job* job = demands_.first(); job != nullptr;) {
    Job* const next = job->next;
    job->began = std::min(job->began, now);
    std::size_t budget = kMaxTransferPages;
    blocked |= !start(demands_, *job, budget, now);
    job = next;
  }
  demands_blocked_ = blocked;
}

void Mover::start_bulk(std::size_t pages, Instant now) {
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

// Returns true once the job has left the queue.
bool Mover::start(Queue& queue, Job& job, std::size_t& budget, Instant now) {
  const Transfer& transfer = *job.transfer;
  Step step = Step::kQueued;
  while (job.cursor < transfer.pages.size() && !job.failed) {
    if (job.verified[job.cursor]) {
      ++job.cursor;
      continue;
    }
    if (budget == 0) return false;
    std::span<const PageIo> run = next_run(job, kMaxPiecePages);
    step = transfer.kind == Transfer::Kind::kWrite ? start_write(job, run) : start_read(job, run, now);
    if (step == Step::kBlocked) return false;
    job.failed = step == Step::kImpossible;
    if (job.failed) break;
    job.cursor += run.size();
    budget -= std::min(budget, run.size());
  }
  queue.remove(job);
  job.queued = false;
  if (job.pieces > 0) return true;
  if (step == Step::kImpossible && transfer.kind == Transfer::Kind::kDemand) {
    job.failed = false;
    job.queued = true;
    parked_.push_back(job);
  } else {
    end_round(job);
  }
  return true;
}

std::span<const PageIo> Mover::next_run(const Job& job, std::size_t most) {
  const std::span<const PageIo> rest = job.transfer->pages.subspan(job.cursor);
  const auto first = static_cast<std::uint32_t>(rest.front().slot);
  most = std::min<std::size_t>({most, rest.size(), kMaxSlabPages - place_of(rest.front().slot)});
  if (job.strike_count > 0) most = 1;
  std::size_t count = 1;
  while (count < most && rest[count].slot == Slot{first + static_cast<std::uint32_t>(count)} &&
         !job.verified[job.cursor + count]) {
    ++count;
  }
  return rest.first(count);
}

Mover::Step Mover::start_read(Job& job, std::span<const PageIo>& run, Instant now) {
  const bool demand = job.transfer->kind == Transfer::Kind::kDemand;
  const Source source = choose_source(job, slabs_[slab_id_of(run.front().slot)], now);
  if (source.copy == nullptr) {
    if (demand) check_hope(job, now);
    return Step::kImpossible;
  }
  NodeLink& link = nodes_[source.copy->node].link;
  const LaneKind lane = demand ? LaneKind::kUrgent : LaneKind::kBulk;
  if (!link.has_room(lane)) return Step::kBlocked;
  run = run.first(link.fit(run));
  Piece piece = piece_for(job, *source.copy, run);
  piece.hurried = demand && source.has_alternative;
  link.enqueue(lane, piece);
  if (job.promoted) link.promote(this, piece.cookie, source.has_alternative);
  return Step::kQueued;
}

Mover::Step Mover::start_write(Job& job, std::span<const PageIo>& run) {
  const Slab& slab = slabs_[slab_id_of(run.front().slot)];
  const bool frozen = slab.slots.has_frozen() && std::ranges::any_of(run, [&](const PageIo& page) {
                        return slab.slots.is_frozen(place_of(page.slot));
                      });
  if (frozen || !slabs_.takes_writes(slab)) return Step::kImpossible;
  for (const SlabCopy& copy : slab.copies) {
    const NodeLink& link = nodes_[copy.node].link;
    if (!link.has_room(LaneKind::kBulk)) return Step::kBlocked;
    run = run.first(link.fit(run));
  }
  for (const SlabCopy& copy : slab.copies)
    nodes_[copy.node].link.enqueue(LaneKind::kBulk, piece_for(job, copy, run));
  return Step::kQueued;
}

Piece Mover::piece_for(Job& job, const SlabCopy& copy, std::span<const PageIo> run) {
  ++job.pieces;
  return {.owner = this,
          .cookie = cookie_of(job),
          .node = copy.node,
          .opcode = job.transfer->kind == Transfer::Kind::kWrite ? Opcode::kWrite : Opcode::kRead,
          .ends_batch = job.cursor + run.size() == job.transfer->pages.size(),
          .area = copy.area,
          .place = place_of(run.front().slot),
          .pages = run};
}

// The copy that has been wrong least often, and among those the quickest.
Mover::Source Mover::choose_source(const Job& job, const Slab& slab, Instant now) {
  const bool struck = job.strike_count > 0 && job.struck_page == job.cursor;
  const auto strikes = [&](const SlabCopy& copy) { return struck ? job.strikes_against(copy.node) : 0; };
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

// No copy of the job's next page can be read now. Ends the process unless one may be in time.
void Mover::check_hope(const Job& job, Instant now) const {
  const Slab& slab = slabs_[slab_id_of(job.transfer->pages[job.cursor].slot)];
  const bool struck = job.strike_count > 0 && job.struck_page == job.cursor;
  std::string awaited;
  std::string wrong;
  for (const SlabCopy& copy : slab.copies) {
    const NodeView& node = nodes_[copy.node];
    if (!copy.complete) continue;
    if (struck && job.strikes_against(copy.node) >= kReadsPerCopy) {
      wrong += (wrong.empty() ? "" : " and ") + node.name;
    } else if (now - job.began < options_.timeout && !node.has_expired(options_.timeout, now)) {
      return;
    } else {
      awaited += (awaited.empty() ? "" : "; ") + node.account();
    }
  }
  const char* const advice =
      options_.redundancy == 1 ? "FARHEAP_REDUNDANCY=2 survives the loss of a node" : "No other copy is left";
  if (!awaited.empty()) {
    fatal("a far page is lost: no answer within FARHEAP_TIMEOUT (%s) from %s. %s",
          format_duration(options_.timeout).c_str(), awaited.c_str(), advice);
  }
  if (!wrong.empty()) {
    fatal("a far page is lost: it is corrupt on %s, and fails its checksum at every read. %s", wrong.c_str(),
          advice);
  }
  fatal("a far page is lost: %s. %s", slab.loss.c_str(), advice);
}

void Mover::on_finished(const Piece& piece, PieceResult outcome) {
  Job& job = jobs_[piece.cookie];
  on_room();
  if (outcome != PieceResult::kDone) job.failed = true;
  if (piece.opcode == Opcode::kRead && outcome != PieceResult::kCutOff) verify(job, piece, outcome);
  if (--job.pieces == 0 && !job.queued) end_round(job);
}

void Mover::verify(Job& job, const Piece& piece, PieceResult outcome) {
  std::size_t index = piece.pages.data() - job.transfer->pages.data();
  for (const PageIo& page : piece.pages) {
    const bool struck = job.strike_count > 0 && job.struck_page == index;
    if (outcome == PieceResult::kDone &&
        fingerprint_of(*options_.fingerprint_key, page.frame) == page.fingerprint) {
      job.verified[index] = true;
      if (struck) mend_struck_page(job, piece.node);
    } else {
      counters_->checksum_failures.add();
      job.failed = true;
      if (job.strike_count == 0) job.struck_page = index;
      // Only a slab that keeps moving fills the list, and then its oldest strike is of no more use.
      if (job.struck_page == index && job.strike_count == job.strikes.size()) {
        std::shift_left(job.strikes.begin(), job.strikes.end(), 1);
        --job.strike_count;
      }
      if (job.struck_page == index) job.strikes[job.strike_count++] = piece.node;
    }
    ++index;
  }
}

void Mover::mend_struck_page(Job& job, NodeId good_node) {
  const PageIo& page = job.transfer->pages[job.struck_page];
  for (const SlabCopy& copy : slabs_[slab_id_of(page.slot)].copies) {
    if (copy.node == good_node || !copy.complete || job.strikes_against(copy.node) == 0) continue;
    mender_.mend(nodes_[copy.node].link, copy.node, copy.area, place_of(page.slot), page.frame);
  }
  job.strike_count = 0;
}

void Mover::end_round(Job& job) {
  if (!job.failed || job.transfer->kind != Transfer::Kind::kDemand) {
    job.transfer->failed = job.failed;
    finished_.push_back(job);
    return;
  }
  job.failed = false;
  job.cursor = 0;
  job.queued = true;
  demands_.push_back(job);
}

std::size_t Mover::take_finished(std::span<Transfer*> finished) {
  std::size_t count = 0;
  while (count < finished.size() && !finished_.empty()) {
    Job& job = *finished_.first();
    finished_.remove(job);
    finished[count++] = std::exchange(job.transfer, nullptr);
    spare_.push_front(job);
  }
  return count;
}

void Mover::retry_parked() {
  while (!parked_.empty()) {
    Job& job = *parked_.first();
    parked_.remove(job);
    job.cursor = 0;
    demands_.push_back(job);
  }
  on_room();
}

Instant Mover::parked_deadline() const {
  Instant earliest = kNever;
  for (const Job* job = parked_.first(); job != nullptr; job = job->next) {
    earliest = std::min(earliest, job->began + options_.timeout);
  }
  return earliest;
}

void Mover::reset_in_child(RemoteCounters& counters) {
  CHECK(std::ranges::all_of(jobs_, [](const Job& job) { return job.transfer == nullptr; }));
  counters_ = &counters;
  mender_.reset_in_child();
}

}  // namespace farheap

#include "preload/runtime/pager_loop.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "preload/guest/messages.h"
#include "preload/guest/raw.h"
#include "preload/kernel/anchor.h"
#include "preload/runtime/credentials.h"
#include "preload/runtime/probes.h"
#include "transport/os/clock.h"
#include "transport/os/entropy.h"
#include "transport/os/system_error.h"

namespace farheap {
namespace {

// All that a program can map, as far as UFFDIO_WAKE accepts it.
constexpr PageRange kUserPages{256, (Page{1} << 35) - 1};
// Connecting may need the dynamic linker's lock or the program's own malloc, and a thread that we hold back
// at the limit may have either.
constexpr Duration kPatienceForFirstSlab = std::chrono::seconds{5};
constexpr long kTimerSlackNanoseconds = 1000;

}  // namespace

PagerLoop::PagerLoop(const Settings& settings, AddressSpace& space)
    : settings_(settings),
      space_(space),
      key_(random_value<FingerprintKey>()),
      crew_(usable_cores() / 2, requests_.doorbell()) {}

Instant PagerLoop::now() { return monotonic_now(); }

Status PagerLoop::map_frames() {
  Result<Mapping> frames = Mapping::anonymous(Fetcher::kFrameBytes + Evictor::kFrameBytes);
  if (!frames.ok()) return frames.status();
  frames_ = std::move(*frames);
  for (const int advice : {MADV_NOHUGEPAGE, MADV_WIPEONFORK, MADV_DONTDUMP}) {
    raw::advise(pages_of(frames_.data(), frames_.bytes().size()), advice);
  }
  return {};
}

Status PagerLoop::start(Equipment equipment, std::uint64_t limit_bytes) {
  const bool in_child = pager_.has_value();
  if (in_child) {
    memory_->forget_descriptors();
  } else if (Status status = map_frames(); !status.ok()) {
    return status;
  }
  const std::span<std::byte> trays = frames_.bytes().last(Evictor::kFrameBytes);
  memory_.emplace(std::move(equipment.faults), equipment.proc, trays, settings_);
  remote_ = &equipment.remote;
  counters_ = &equipment.counters;
  control_ = &equipment.control;
  doorbell_ = equipment.doorbell;
  counters_->evicts_by_move.set(memory_->moves() ? 1 : 0);

  if (in_child) {
    requests_.resume_in_child();
    crew_.forget_threads();
    frozen_.store(false, std::memory_order_relaxed);
    pager_->resume_in_child(*counters_);
    pager_->set_limit(limit_bytes);
    space_.resume_in_child(&memory_->faults());
  } else {
    pager_.emplace(PagerParts{*memory_, remote_->store(), crew_, *this, space_.ranges(), key_, counters_,
                              frames_.bytes().first(Fetcher::kFrameBytes), trays, &static_probes()},
                   limit_bytes);
    pager_->set_patience(kPatienceForFirstSlab);
    space_.begin_paging(*pager_, memory_->faults());
  }
  const int descriptor = memory_->faults().descriptor();
  if (thread_.start("farheap-pager", enter, this)) {
    anchor_to_address_space(descriptor);
    return {};
  }
  Status failure = system_failure("start the pager's thread");
  space_.end_paging();
  memory_.reset();  // Closing the userfaultfd releases whoever has faulted already.
  return failure;
}

void PagerLoop::set_limit(std::uint64_t bytes) {
  new_limit_bytes_.store(bytes, std::memory_order_relaxed);
  requests_.doorbell().ring();
}

void PagerLoop::thaw() {
  frozen_.store(false, std::memory_order_release);  // To the acquire in freeze().
  requests_.doorbell().ring();
}

void PagerLoop::enter(void* self) {
  auto& loop = *static_cast<PagerLoop*>(self);
  messages::mark_own_table();
  raw::call(SYS_prctl, PR_SET_TIMERSLACK, kTimerSlackNanoseconds);
  loop.requests_.doorbell().claim();
  for (;;) loop.turn();
}

// Faults are read last, so that the look that ends an idle spell is not repeated.
void PagerLoop::turn() {
  if (new_limit_bytes_.load(std::memory_order_relaxed) != 0) {
    pager_->set_limit(new_limit_bytes_.exchange(0, std::memory_order_relaxed));
  }
  const bool crowd = pager_->waiting_threads() > 1;
  crew_.take_news();
  bool busy = serve_requests();
  busy |= pager_->step();
  busy |= requests_.has_unanswered() && serve_requests();
  crew_.observe(now(), crowd);
  counters_->workers.set(1 + crew_.workers());
  if (!has_been_active() && activity_wanted_.exchange(false, std::memory_order_relaxed)) control_->ring();
  if (!read_faults() && !busy && !crew_.lend_a_hand()) idle();
}

bool PagerLoop::read_faults() {
  std::array<Fault, Userfaultfd::kMaxFaultsPerRead> buffer;
  const std::span<Fault> faults = memory_->faults().read(buffer);
  for (const Fault& fault : faults) pager_->on_fault(fault.page);
  if (!faults.empty()) memory_->pins().note_thread(faults.back().thread);
  return !faults.empty();
}

bool PagerLoop::serve_requests() {
  bool served = false;
  PageRange held;
  requests_.for_each([&](Mailbox<Request>::Ticket ticket, const Request& request) {
    if (const PageRange unsettled = space_.unsettled_for(request); !unsettled.empty()) {
      if (held.empty()) held = unsettled;
      return;
    }
    served = true;
    if (request.kind == Request::Kind::kFreeze) return freeze(ticket, request.argument);
    if (request.kind == Request::Kind::kFollowCredentials) {
      crew_.dismiss();
      credentials::follow();
    }
    requests_.answer(ticket, space_.execute(request));
  });
  pager_->hold(held);
  return served;
}

void PagerLoop::idle() {
  if (const Instant start = now(); may_spin_ && spin_gauge_.should_spin(start)) {
    const bool found_work = spin(start + SpinGauge::kSpin);
    spin_gauge_.on_spin(start, now(), found_work);
    if (found_work) return;
  }
  sleep(true, pager_->next_deadline());
  read_faults();
}

bool PagerLoop::spin(Instant end) {
  do {
    // The thread that we wait for may have been woken on this very core.
    raw::call(SYS_sched_yield);
    if (requests_.has_mail() || crew_.has_news() || read_faults()) return true;
    if (!pager_->is_quiet() && pager_->step()) return true;
  } while (now() < end);
  return false;
}

void PagerLoop::sleep(bool for_faults, Instant deadline) {
  Doorbell& bell = requests_.doorbell();
  bell.expect_ring();
  const bool has_mail =
      for_faults && (requests_.has_mail() || new_limit_bytes_.load(std::memory_order_relaxed) != 0);
  if (!has_mail && !crew_.take_news() && remote_->arm()) {
    std::array<pollfd, 3> sources{{{.fd = for_faults ? memory_->faults().descriptor() : -1, .events = POLLIN},
                                   {.fd = remote_->data_descriptor(), .events = POLLIN},
                                   {.fd = doorbell_, .events = POLLIN}}};
    timespec left = time_until(deadline);
    raw::call(SYS_ppoll, sources.data(), sources.size(), deadline == kNever ? nullptr : &left, nullptr, 0);
    if (sources.back().revents != 0) Doorbell::clear(doorbell_);
    counters_->pager_wakeups.add();
  }
  bell.woke();
}

// Serves the faults that have been read, and takes no others, until no page is in transit.
void PagerLoop::drain() {
  pager_->set_paused(true);
  pager_->hold({});
  for (;;) {
    pager_->flush();
    const bool busy = pager_->step() || crew_.lend_a_hand();
    if (pager_->is_idle() && pager_->waiting_threads() == 0) return;
    if (!busy) sleep(false, pager_->next_deadline());
  }
}

// Holds the pager's state still, for fork to copy. The thread that forks may fault on its way there; it
// cannot be copying anything while it waits, so it is served, and woken only when all is still again.
void PagerLoop::freeze(Mailbox<Request>::Ticket ticket, pid_t forking_thread) {
  drain();
  frozen_.store(true, std::memory_order_relaxed);
  requests_.answer(ticket, 0);

  const Userfaultfd& faults = memory_->faults();
  Doorbell& bell = requests_.doorbell();
  std::array<Fault, Userfaultfd::kMaxFaultsPerRead> buffer;
  std::array<pollfd, 2> sources{
      {{.fd = faults.descriptor(), .events = POLLIN}, {.fd = doorbell_, .events = POLLIN}}};
  for (bell.expect_ring(); frozen_.load(std::memory_order_acquire); bell.expect_ring()) {
    raw::call(SYS_ppoll, sources.data(), sources.size(), nullptr, nullptr, 0);
    if (sources.back().revents != 0) Doorbell::clear(doorbell_);
    for (const Fault& fault : faults.read(buffer)) {
      if (fault.thread != forking_thread) continue;
      memory_->set_waking(false);
      pager_->on_fault(fault.page);
      drain();
      memory_->set_waking(true);
      memory_->wake(fault.page);
    }
  }
  bell.woke();
  pager_->set_paused(false);
  faults.wake(kUserPages);  // Those who were passed over fault again.
}

}  // namespace farheap

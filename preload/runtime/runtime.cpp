#include "preload/runtime/runtime.h"

#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "core/settings/quantities.h"
#include "preload/guest/own_heap.h"
#include "preload/guest/raw.h"
#include "preload/observe/job.h"
#include "preload/runtime/configuration.h"
#include "preload/runtime/control_loop.h"
#include "preload/runtime/credentials.h"
#include "preload/runtime/pager_loop.h"
#include "preload/space/address_space.h"
#include "preload/space/managed_filter.h"
#include "transport/security/sodium.h"

namespace farheap::runtime {
namespace {

// Other libraries' constructors run before ours. Past this much, the settings cannot wait for it.
constexpr std::uint64_t kBytesWithoutSettings = 16 * kMiB;
// A job's budget can be shared out only among processes that have a pager.
constexpr std::uint64_t kDormantBytesInJob = 12 * kMiB;

enum class Phase : std::uint8_t {
  kDormant,
  kPaging,
  kUnable,  // The pager could not start. The list is still kept, to warn when it passes the limit.
  kExcluded,
};

struct Threads {
  Threads(const Configuration& configuration, AddressSpace& space)
      : pager(configuration.settings, space), control(configuration, pager) {}

  PagerLoop pager;
  ControlLoop control;
  bool prepared = pager.prepare() && control.prepare();
};

// Stores release what follows to the acquire in current_phase().
constinit std::atomic<Phase> phase{Phase::kDormant};

// The lock guards all of these until the phase is kPaging; after that they do not change.
constinit Lock lock;
constinit AddressSpace* space = nullptr;
constinit const Configuration* configuration = nullptr;
constinit Threads* threads = nullptr;
constinit pid_t process = 0;
constinit std::uint64_t most_pageable_bytes = 0;
constinit const Status* untold_failure = nullptr;

Phase current_phase() { return phase.load(std::memory_order_acquire); }

// False in the child of vfork, which has our memory but none of our threads.
bool is_own_process() { return raw::process_id() == process; }

AddressSpace& address_space() {
  if (space == nullptr) space = new AddressSpace;
  return *space;
}

void configure_under_lock() {
  if (configuration != nullptr) return;
  const KeptErrno kept;
  const ActingForFarheap acting;
  process = raw::process_id();
  configuration = &read_configuration();
  if (!configuration->paged) phase.store(Phase::kExcluded, std::memory_order_release);
}

// The pager may have to start inside a `dlopen`, and could not then load anything.
void load_what_starting_needs(const Settings& settings) {
  const ActingForFarheap acting;
  if (settings.encrypt || !settings.key_file.empty()) (void)load_sodium();  // Starting reports a failure.
}

Threads& prepared_threads() {
  if (threads == nullptr) threads = new Threads{*configuration, address_space()};
  return *threads;
}

void start(const BlockedSignals& blocked) {
  if (current_phase() != Phase::kDormant || !is_own_process()) return;
  const KeptErrno kept;
  const ActingForFarheap acting;
  const Status status =
      prepared_threads().prepared
          ? threads->control.start(blocked)
          : Status{Error::kSystem, "cannot start a thread; check `ulimit -u` and `ulimit -v`"};
  if (!status.ok()) untold_failure = new Status{status};
  phase.store(status.ok() ? Phase::kPaging : Phase::kUnable, std::memory_order_release);
}

void start_if_needed(const BlockedSignals& blocked) {
  const std::uint64_t bytes = address_space().ranges().writable_pages() * kPageBytes;
  most_pageable_bytes = std::max(most_pageable_bytes, bytes);
  if (configuration == nullptr) {
    if (bytes < kBytesWithoutSettings || environ == nullptr) return;
    configure_under_lock();
    if (configuration->paged) load_what_starting_needs(configuration->settings);
  }
  if (configuration->foreign_malloc && threads == nullptr) return;  // We may be inside it.
  const Settings& settings = configuration->settings;
  if (bytes >= settings.local_bytes / 2 || (settings.job_local_bytes != 0 && bytes >= kDormantBytesInJob))
    start(blocked);
  if (untold_failure != nullptr && bytes > settings.local_bytes) {
    log_line("%s runs unpaged and may pass its limit of %s: %s", configuration->command.c_str(),
             format_size(settings.local_bytes).c_str(),
             std::exchange(untold_failure, nullptr)->message().c_str());
  }
}

long run_errand(Errand errand) {
  if (!is_paging() || !is_own_process()) return 0;
  const BlockedSignals blocked;
  return threads->control.run(errand, blocked);
}

}  // namespace

void configure() {
  {
    const Transaction transaction;
    configure_under_lock();
    if (configuration->paged) load_what_starting_needs(configuration->settings);
  }
  if (configuration->foreign_malloc) {
    // Let that allocator make its first mappings now, while they are still adopted.
    void* volatile block = std::malloc(1);
    std::free(block);
    prepare_threads();
  }
  const Transaction transaction;
  start_if_needed(transaction.blocked());
}

void prepare_threads() {
  if (!is_managing() || current_phase() != Phase::kDormant) return;
  const KeptErrno kept;
  const Transaction transaction;
  configure_under_lock();
  prepared_threads();
}

bool is_managing() { return !acting_for_farheap && current_phase() != Phase::kExcluded; }

bool may_manage(PageRange pages) { return is_managing() && managed_filter::may_overlap(pages); }

bool is_paging() { return current_phase() == Phase::kPaging; }

const Counters* counters() { return is_paging() ? &threads->control.counters() : nullptr; }

long submit(const Request& request) {
  if (!is_paging()) return Transaction{}.submit(request);
  const BlockedSignals blocked;
  return threads->pager.requests().call(request, blocked);
}

Transaction::Transaction() { lock.lock(); }

Transaction::~Transaction() { lock.unlock(); }

long Transaction::submit(const Request& request) {
  if (is_paging()) return threads->pager.requests().call(request, blocked_);
  const long result = address_space().execute(request);
  start_if_needed(blocked_);
  return result;
}

void acquire() {
  if (!is_managing() || !is_own_process()) return;
  start(Transaction{}.blocked());
  run_errand({.kind = Errand::Kind::kAcquire});
}

void follow_credentials() {
  if (!is_managing() || !is_paging() || !is_own_process()) return;
  Transaction transaction;
  credentials::record();
  transaction.submit({.kind = Request::Kind::kFollowCredentials});
  run_errand({.kind = Errand::Kind::kFollowCredentials});
}

void follow_network() {
  if (is_managing()) run_errand({.kind = Errand::Kind::kFollowNetwork, .task = raw::thread_id()});
}

void leave(bool with_report) {
  if (!is_managing() || !is_own_process()) return;
  if (is_paging()) {
    run_errand({.kind = with_report ? Errand::Kind::kReportAndLeave : Errand::Kind::kLeave});
  } else if (with_report) {
    const KeptErrno kept;
    const Transaction transaction;
    const ActingForFarheap acting;
    warn_if_mostly_unmanaged(configuration->settings, most_pageable_bytes);
  }
}

void stay() {
  if (is_managing()) run_errand({.kind = Errand::Kind::kStay});
}

void connect_before_fork() {
  static constinit std::atomic<bool> done{false};
  if (!is_paging() || configuration->settings.remote.empty() || done.load(std::memory_order_relaxed)) return;
  run_errand({.kind = Errand::Kind::kAcquire});
  done.store(true, std::memory_order_relaxed);
}

Fork::Fork() {
  if (is_paging()) transaction_.submit({.kind = Request::Kind::kFreeze, .argument = raw::thread_id()});
}

bool Fork::prepare() {
  prepared_ =
      !is_paging() || threads->control.run({.kind = Errand::Kind::kPrepareFork}, transaction_.blocked()) == 0;
  return prepared_;
}

void Fork::finish_in_parent(bool succeeded, pid_t in_new_network) {
  if (!is_paging() || !prepared_) return;
  threads->control.end_fork();
  if (!succeeded) return;
  if (in_new_network != 0) run_errand({.kind = Errand::Kind::kFollowNetwork, .task = in_new_network});
  threads->control.await_child(transaction_.blocked());
}

void Fork::finish_in_child() {
  const KeptErrno kept;
  if (configuration != nullptr) process = raw::process_id();
  resume_own_heaps_in_child();
  if (!is_paging()) return address_space().resume_in_child(nullptr);
  if (!prepared_) fatal("this child of fork has none of its parent's far memory");
  if (const Status status = threads->control.start(transaction_.blocked()); !status.ok()) {
    fatal("this child of fork cannot reach its far memory: %s", status.message().c_str());
  }
}

}  // namespace farheap::runtime

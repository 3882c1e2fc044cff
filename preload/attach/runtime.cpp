#include "preload/attach/runtime.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <utility>

#include "core/settings/quantities.h"
#include "core/stats/advice.h"
#include "preload/attach/need.h"
#include "preload/attach/own_objects.h"
#include "preload/attach/process_state.h"
#include "preload/base/raw.h"
#include "transport/host/proc_files.h"

namespace farheap::runtime {

constinit ProcessState state;

namespace {

constexpr Traits kUnknownToKernel = trait::kPinned | trait::kKernelUse;
// jemalloc maps this much for its tables at the first call, and touches next to none of it.
constexpr std::uint64_t kHeapTableBytes = 4 * kMiB;

// The calls of a dormant process, for the agent that may come. One too many brings it.
constinit std::array<Call, 512> journal{};
constinit std::size_t journal_size = 0;
constinit std::uint32_t remappings = 1;

Phase phase() { return state.phase.load(std::memory_order_acquire); }

// False in the child of vfork, which has our memory but is not the helper's parent.
bool is_own_process() { return raw::process_id() == state.id; }

// A helper would be the first process of that namespace, in the place of the program's next child.
bool children_go_elsewhere() {
  struct stat own{};
  struct stat children{};
  return raw::stat("/proc/thread-self/ns/pid", &own) == 0 &&
         (raw::stat("/proc/thread-self/ns/pid_for_children", &children) != 0 ||
          own.st_ino != children.st_ino);
}

void configure_once() {
  if (state.configuration != nullptr) return;
  state.id = raw::process_id();
  state.configuration = &read_configuration();
  if (!state.configuration->paged) return state.phase.store(Phase::kExcluded, std::memory_order_release);
  for (const PageRange pages : pages_used_before_attaching()) {
    if (!pages.empty() && journal_size < journal.size())
      journal[journal_size++] = {Call::Kind::kAddTraits, trait::kKernelUse, pages};
  }
}

void attach(const Transaction& transaction) {
  if (state.configuration == nullptr && environ != nullptr) configure_once();
  if (phase() != Phase::kDormant || state.configuration == nullptr || !is_own_process()) return;
  if (children_go_elsewhere()) return give_up("it has unshared its pid namespace");
  give_directions(*state.configuration, state.directions);
  if ((state.directions.introduction.profile.area = helper::map_area()) == 0)
    return give_up("cannot map memory; raise `ulimit -v`");
  if (const char* failure = start_helper(Hello::Purpose::kJoin, {})) return give_up(failure);
  state.phase.store(Phase::kAttached, std::memory_order_seq_cst);  // Before the agent looks at the mappings.
  for (const Call& noted : std::span{journal}.first(journal_size)) transaction.call(noted);
  transaction.call({Call::Kind::kStart});
}

void warn_if_mostly_unmanaged() {
  std::array<char, 2048> buffer;
  const std::string_view status = read_start_of("/proc/thread-self/status", buffer);
  const Configuration& known = *state.configuration;
  const Snapshot snapshot{.pid = static_cast<std::uint64_t>(state.id),
                          .command = known.command,
                          .local_limit_bytes = known.settings.local_bytes,
                          .footprint_peak_bytes = proc_field(status, "RssAnon:").value_or(0)};
  if (const auto warning =
          advise_on_unmanaged(snapshot, {.shared_bytes = proc_field(status, "RssShmem:").value_or(0)}))
    log_line("%s", warning->c_str());
}

}  // namespace

const char* start_helper(Hello::Purpose purpose, const Ticket& ticket) {
  static constinit std::array<char, 300> text{};
  state.directions.introduction.hello = {purpose, ticket};
  const helper::Failure* const failure = helper::start(state.directions);
  state.has_helper = failure == nullptr;
  if (failure == nullptr) return nullptr;
  if (failure->step == nullptr) return failure->reply.refusal.data();
  std::snprintf(text.data(), text.size(), "cannot %s: %s; %s", failure->step, strerrordesc_np(failure->error),
                failure->error == EAGAIN   ? "raise `ulimit -u`"
                : failure->error == EMFILE ? "raise `ulimit -n`"
                                           : "see `farheap doctor`");
  return text.data();
}

bool restart_helper() {
  if (state.has_helper) return true;
  const char* const failure = !state.sandbox.allows_helper ? "its seccomp filter forbids a helper"
                              : children_go_elsewhere()
                                  ? "it has unshared its pid namespace"
                                  : start_helper(Hello::Purpose::kReturn, state.block().ticket);
  if (failure != nullptr)
    log_line("%s evicts no more, and may pass its limit: %s", state.configuration->command.c_str(), failure);
  return failure == nullptr;
}

void give_up(const char* reason) {
  std::snprintf(state.untold_failure.data(), state.untold_failure.size(), "%s", reason);
  state.phase.store(Phase::kUnable, std::memory_order_release);
  state.leeway_bytes = static_cast<std::int64_t>(state.configuration->settings.local_bytes / 2);
}

void look(const Transaction& transaction) {
  if (state.configuration == nullptr && environ != nullptr) configure_once();
  if (state.configuration == nullptr || phase() != Phase::kDormant) return;
  const std::uint64_t mapped = need::mapped_bytes();
  const std::uint64_t leeway =
      need::leeway(*state.configuration, mapped - (heap_has_started ? std::min(mapped, kHeapTableBytes) : 0));
  state.leeway_bytes = static_cast<std::int64_t>(leeway);
  if (leeway == 0) attach(transaction);
}

void configure() {
  const Transaction transaction;
  look(transaction);
  if (maps_without_libc()) attach(transaction);
}

const Configuration* configuration() { return state.configuration; }

bool is_managing() { return phase() <= Phase::kAttached; }

bool is_excluded() { return phase() == Phase::kExcluded; }

bool is_attached() { return state.phase.load(std::memory_order_seq_cst) == Phase::kAttached; }

const PagingCounters* counters() {
  return is_attached()
             ? &reinterpret_cast<const PublishedStats*>((state.area() + area::kStatistics) << kPageShift)
                    ->paging
             : nullptr;
}

Transaction::Transaction() { state.lock.lock(); }

Transaction::~Transaction() {
  after_remapping();
  state.lock.unlock();
}

std::int64_t Transaction::call(const Call& request, std::span<const void* const> list) const {
  if (!is_attached()) return 0;
  SharedBlock& block = state.block();
  block.call = request;
  std::ranges::transform(list, block.list.begin(),
                         [](const void* address) { return pages_of(address, 0).begin; });
  const std::uint32_t number = block.calls_posted.fetch_add(1, std::memory_order_release) + 1;
  for (Page bell = 0; block.calls_answered.load(std::memory_order_acquire) != number; bell ^= 1)
    *reinterpret_cast<volatile char*>((state.area() + area::kDoorbells + bell) << kPageShift) = 1;
  return block.answer;
}

void Transaction::before_remapping() const {
  if (!is_attached()) return;
  SharedBlock& block = state.block();
  block.program_is_remapping = remappings += 2;
  while (block.helper_is_advising != 0)
    futex_wait(block.helper_is_advising, 1, std::chrono::milliseconds{100});
}

void Transaction::after_remapping() const {
  if (is_attached()) state.block().program_is_remapping.store(0, std::memory_order_release);
}

std::int64_t call(const Call& request) { return is_attached() ? Transaction{}.call(request) : 0; }

bool note_mapped(std::uint64_t bytes) {
  if (is_attached()) return true;
  const auto amount = static_cast<std::int64_t>(std::min(bytes, kMaxSizeBytes >> 8));
  if (phase() == Phase::kExcluded || state.leeway_bytes.fetch_sub(amount, std::memory_order_relaxed) > amount)
    return false;
  const KeptErrno kept;
  if (phase() == Phase::kDormant) {
    look(Transaction{});
    if (phase() == Phase::kUnable && state.leeway_bytes.fetch_sub(amount) > amount) return false;
  }
  if (phase() == Phase::kUnable && state.leeway_bytes.exchange(INT64_MAX) < INT64_MAX / 2 &&
      state.sandbox.allows_messages) {
    log_line("%s runs unpaged and may pass its limit of %s: %s", state.configuration->command.c_str(),
             format_size(state.configuration->settings.local_bytes).c_str(), state.untold_failure.data());
  }
  return is_attached();
}

void change_traits(PageRange pages, Traits set, Traits clear) {
  if (!is_managing() || pages.empty() || (!is_attached() && ((set | clear) & kUnknownToKernel) == 0)) return;
  Transaction{}.change_traits(pages, set, clear);
}

void Transaction::change_traits(PageRange pages, Traits set, Traits clear) const {
  const KeptErrno kept;
  const Call request{set != 0 ? Call::Kind::kAddTraits : Call::Kind::kDropTraits,
                     static_cast<std::uint32_t>(set | clear), pages};
  const auto repeats = [&](const Call& noted) {
    return noted.pages == pages && noted.argument == request.argument;
  };
  if (phase() == Phase::kDormant) {
    journal_size = std::remove_if(journal.begin(), journal.begin() + journal_size, repeats) - journal.begin();
    if (journal_size == journal.size()) attach(*this);
    if (journal_size < journal.size()) journal[journal_size++] = request;
  }
  call(request);
}

void keep_local(PageRange pages) {
  change_traits(pages, trait::kKernelUse, 0);
  if (is_attached()) raw::touch(pages);
}

void acquire() {
  const KeptErrno kept;
  if (phase() == Phase::kDormant) attach(Transaction{});
}

void enter_sandbox(const Sandbox& sandbox) {
  if (!is_managing() || !is_own_process()) return;
  const KeptErrno kept;
  const Transaction transaction;
  if (sandbox.allows_wrappers && !sandbox.allows_helper) attach(transaction);
  state.sandbox.allows_helper &= sandbox.allows_helper;
  state.sandbox.allows_messages &= sandbox.allows_messages;
  if (sandbox.allows_wrappers) return;
  const bool had_far_pages = is_attached() && counters()->pages_evicted.get() > 0;
  transaction.call({Call::Kind::kDetach});
  if (std::exchange(state.has_helper, false)) helper::reap(state.area());
  give_up("its seccomp filter forbids what paging needs");
  if (!had_far_pages) return;
  state.leeway_bytes = INT64_MAX;
  log_line("%s has all its pages home, and runs unpaged: %s", state.configuration->command.c_str(),
           state.untold_failure.data());
}

NetworkChange::NetworkChange(bool is_coming) {
  if (!is_coming || !is_attached()) return;
  const helper::AgentAddress& address = state.directions.address;
  socket_ = raw::call(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  raw::call(SYS_connect, socket_, &address.name, address.length);
}

NetworkChange::~NetworkChange() {
  if (socket_ >= 0) raw::call(SYS_close, socket_);
}

void NetworkChange::follow() const {
  if (socket_ < 0) return;
  const helper::AgentAddress& address = state.directions.address;
  const auto listener =
      static_cast<int>(raw::call(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const Hello hello{Hello::Purpose::kListen, state.block().ticket};
  if (raw::call(SYS_bind, listener, &address.name, address.length) == 0 &&
      raw::call(SYS_listen, listener, SOMAXCONN) == 0)
    send_packet(static_cast<int>(socket_), &hello, sizeof hello, {&listener, 1});
  raw::call(SYS_close, listener);
}

void leave(bool with_report) {
  if (!is_managing() || !is_own_process()) return;
  const KeptErrno kept;
  if (!is_attached()) {
    rusage usage{};
    raw::call(SYS_getrusage, RUSAGE_SELF, &usage);
    if (with_report &&
        could_be_mostly_unmanaged(usage.ru_maxrss * kKiB, state.configuration->settings.local_bytes))
      warn_if_mostly_unmanaged();
    return;
  }
  const Transaction transaction;
  if (!std::exchange(state.has_helper, false)) return;
  transaction.call({Call::Kind::kLeave, with_report});
  helper::reap(state.area());
}

void stay() {
  if (!is_attached() || !is_own_process()) return;
  const KeptErrno kept;
  const Transaction transaction;
  restart_helper();
}

}  // namespace farheap::runtime

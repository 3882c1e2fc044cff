#include "transport/client/remote.h"

#include <poll.h>

#include "transport/os/clock.h"
#include "transport/os/entropy.h"

namespace farheap {
namespace {

constexpr Duration kLeavePatience = std::chrono::milliseconds{100};  // For each of two threads.
constexpr std::size_t kControlStackBytes = kMiB;                     // Name lookup and verbs run on it.

}  // namespace

Result<std::unique_ptr<Remote>> Remote::create(const RemoteOptions& options) {
  Result<Wakeup> has_left = Wakeup::create();
  if (!has_left.ok()) return has_left.status();
  std::unique_ptr<Remote> remote(new Remote(std::move(*has_left)));
  if (Status opened = remote->open(options); !opened.ok()) return opened;
  return remote;
}

Status Remote::open(const RemoteOptions& options) {
  const Settings& settings = *options.settings;
  const Result<std::optional<Key>> key = Key::of(settings);
  if (!key.ok()) return key.status();
  context_.key = *key;
  if (Status opened = context_.mailbox.open(); !opened.ok()) return opened;
  context_.timeout = settings.timeout;
  context_.sealing = Sealing(settings.encrypt);
  context_.client_name = options.client_name.substr(0, kMaxNameBytes);
  roster_.emplace(context_, settings);

  const StoreOptions store_options{.redundancy = settings.redundancy,
                                   .remote_max_bytes = settings.remote_max_bytes,
                                   .strict = settings.strict,
                                   .timeout = settings.timeout,
                                   .record_bytes = context_.sealing.max_record_bytes(),
                                   .seed = random_value<std::uint64_t>()};
  store_.emplace(store_options, context_.mailbox, *options.counters);
  bundle_key_ = random_value<FingerprintKey>();
  tier_.emplace(*store_, settings.compress, tier_host_, bundle_key_, *options.counters);
  return control_.start("farheap-control", kControlStackBytes, [this] { run_control(); });
}

Remote::~Remote() {
  leaving_.store(true, std::memory_order_relaxed);
  if (control_.started()) context_.mailbox.wake_control();
  control_.join();
  stand_in_.join();
  store_.reset();
  // A channel that the store never received must go before its session, too.
  std::vector<NodeEvent> undelivered;
  context_.mailbox.receive(undelivered);
}

void Remote::run_control() {
  for (;;) {
    const bool caught_up = roster_->step();
    if (leaving_.load(std::memory_order_relaxed)) return tell_nodes_of_leaving();
    if (caught_up) wait_for(context_.mailbox.control_descriptor(), POLLIN, kNever);
  }
}

void Remote::tell_nodes_of_leaving() {
  roster_->leave();
  has_left_.signal();
}

void Remote::leave() {
  leaving_.store(true, std::memory_order_relaxed);
  context_.mailbox.wake_control();
  if (wait_for(has_left_.descriptor(), POLLIN, deadline_in(kLeavePatience))) return;
  if (!stand_in_.start("farheap-leave", kControlStackBytes, [this] { tell_nodes_of_leaving(); }).ok()) return;
  wait_for(has_left_.descriptor(), POLLIN, deadline_in(kLeavePatience));
}

}  // namespace farheap

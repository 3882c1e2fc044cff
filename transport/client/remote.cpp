#include "transport/client/remote.h"

#include <poll.h>

#include <algorithm>
#include <iterator>

#include "core/store/store.h"
#include "transport/client/roster.h"
#include "transport/client/sodium_cipher.h"
#include "transport/os/clock.h"
#include "transport/os/entropy.h"

namespace farheap {
namespace {

constexpr Duration kForkRetryInterval = std::chrono::milliseconds{10};

class SessionRemote final : public Remote {
 public:
  Status open(const RemoteOptions& options);
  ~SessionRemote() override {
    store_.reset();
    // A channel that the store never received must go before its session, too.
    std::vector<NodeEvent> undelivered;
    context_.mailbox.receive(undelivered);
  }

  PageStore& store() override { return *store_; }
  bool arm() override { return store_->arm(); }
  int data_descriptor() const override { return context_.mailbox.data_descriptor(); }
  int control_descriptor() const override { return context_.mailbox.control_descriptor(); }

  Instant control_step() override {
    if (!forking_) roster_->step();
    return kNever;
  }
  void acquire() override { roster_->acquire(); }
  void set_leaving(bool leaving) override { roster_->set_leaving(leaving); }

  Result<std::vector<int>> prepare_fork() override;
  void resume_in_parent() override;
  Status resume_in_child(std::vector<int> descriptors, RemoteCounters& counters) override;

 private:
  Result<std::vector<int>> try_to_prepare_fork();

  BackendContext context_;
  std::unique_ptr<SodiumCipher> cipher_;
  std::optional<Roster> roster_;
  std::optional<Store> store_;
  // How many of a fork's descriptors are each backend's. Nothing for one that could not prepare.
  std::vector<std::optional<std::size_t>> shares_;
  bool forking_ = false;
};

Status SessionRemote::open(const RemoteOptions& options) {
  const Settings& settings = *options.settings;
  if (!settings.key_file.empty()) {
    Result<Key> key = Key::read_file(settings.key_file);
    if (!key.ok()) return key.status();
    context_.key = *key;
  }
  if (settings.encrypt) {
    Result<std::unique_ptr<SodiumCipher>> cipher = SodiumCipher::create();
    if (!cipher.ok()) return cipher.status();
    cipher_ = std::move(*cipher);
  }
  if (Status opened = context_.mailbox.open(); !opened.ok()) return opened;
  context_.timeout = settings.timeout;
  context_.cipher = cipher_.get();
  context_.command_path = options.command_path;
  context_.client_name = options.client_name.substr(0, kMaxNameBytes);
  roster_.emplace(context_, settings);

  StoreOptions store_options{.fingerprint_key = options.fingerprint_key,
                             .redundancy = settings.redundancy,
                             .remote_max_bytes = settings.remote_max_bytes,
                             .strict = settings.strict,
                             .timeout = settings.timeout,
                             .seed = random_value<std::uint64_t>()};
  if (cipher_ != nullptr) store_options.record_bytes = cipher_->record_bytes();
  store_.emplace(store_options, context_.mailbox, *options.counters);
  return {};
}

// An outage of a node that the child cannot do without is waited out. Meanwhile this thread stands in
// for the pager's, since it is the store that decides when to resume.
Result<std::vector<int>> SessionRemote::prepare_fork() {
  const Instant deadline = deadline_in(context_.timeout);
  for (;;) {
    Result<std::vector<int>> descriptors = try_to_prepare_fork();
    forking_ = descriptors.ok();
    if (descriptors.ok()) return descriptors;
    if (descriptors.status().error() != Error::kDisconnected || monotonic_now() >= deadline) {
      resume_in_parent();
      return descriptors;
    }
    store_->poll(monotonic_now(), {});
    wait_for(control_descriptor(), POLLIN, deadline_in(kForkRetryInterval));
  }
}

Result<std::vector<int>> SessionRemote::try_to_prepare_fork() {
  while (!roster_->step()) {
  }
  std::vector<Descriptor> descriptors;
  std::vector<NodeId> missing;
  std::vector<Status> failures;
  shares_.clear();
  for (const std::unique_ptr<Backend>& backend : roster_->backends()) {
    Result<std::vector<Descriptor>> share = backend->prepare_child();
    failures.push_back(share.status());
    shares_.push_back(share.ok() ? std::optional(share->size()) : std::nullopt);
    if (share.ok()) {
      std::ranges::move(*share, std::back_inserter(descriptors));
    } else {
      missing.push_back(backend->id());
    }
  }
  store_->freeze();
  if (const std::optional<NodeId> needed = store_->needed_by_child(missing)) {
    return failures[static_cast<std::size_t>(*needed)];
  }
  std::vector<int> numbers(descriptors.size());
  std::ranges::transform(descriptors, numbers.begin(), &Descriptor::release);
  return numbers;
}

// Both threads have things to catch up on: notices that were set aside, and events that were taken in.
void SessionRemote::resume_in_parent() {
  forking_ = false;
  context_.mailbox.wake_control();
  context_.mailbox.wake_pager();
}

Status SessionRemote::resume_in_child(std::vector<int> descriptors, RemoteCounters& counters) {
  forking_ = false;
  context_.leaving = false;
  if (cipher_ != nullptr) cipher_->draw_nonce();
  if (Status opened = context_.mailbox.open(); !opened.ok()) return opened;
  store_->become_child(counters, random_value<std::uint64_t>());

  auto next = descriptors.begin();
  for (const std::unique_ptr<Backend>& backend : roster_->backends()) {
    const std::optional<std::size_t> count = shares_[static_cast<std::size_t>(backend->id())];
    std::vector<Descriptor> share;
    while (share.size() < count.value_or(0)) {
      CHECK(next != descriptors.end());
      share.emplace_back(*next++);
    }
    if (Status adopted = backend->become_child(count ? &share : nullptr); !adopted.ok()) return adopted;
  }
  return {};
}

}  // namespace

Result<std::unique_ptr<Remote>> Remote::create(const RemoteOptions& options) {
  auto remote = std::make_unique<SessionRemote>();
  if (Status opened = remote->open(options); !opened.ok()) return opened;
  return std::unique_ptr<Remote>(std::move(remote));
}

}  // namespace farheap

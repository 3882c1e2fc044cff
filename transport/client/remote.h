// A job's whole connection to far memory: the Store, and the sessions and files behind it.
//
// The caller's thread drives the store and never blocks. A control thread, which the Remote owns, does all
// that may block: name lookup, connecting, granting, resuming. The two share no lock that either holds
// while it blocks.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "core/base/status.h"
#include "core/settings/settings.h"
#include "core/stats/counters.h"
#include "core/store/store.h"
#include "core/store/tier/tiered_store.h"
#include "transport/client/lz4_host.h"
#include "transport/client/roster.h"
#include "transport/os/thread.h"

namespace farheap {

struct RemoteOptions {
  const Settings* settings = nullptr;
  RemoteCounters* counters = nullptr;
  std::string client_name;  // What nodes call this job in their messages.
};

class Remote {
 public:
  // Reads the key file and starts the control thread; connects to nothing.
  static Result<std::unique_ptr<Remote>> create(const RemoteOptions& options);
  // Waits for what the control thread is in the middle of.
  ~Remote();

  // To sleep: if `arm` returns true, wait for `data_descriptor` to be readable or for the store's
  // `next_deadline`; then poll the store. The descriptor stays the same.
  TieredStore& store() { return *tier_; }
  void set_process_count(std::size_t count) { store_->set_process_count(count); }
  // To the nodes, whatever the compressed tier answers.
  Path path() const { return store_->path(); }
  bool arm() { return store_->arm(); }
  int data_descriptor() const { return context_.mailbox.data_descriptor(); }

  // Has each node take its memory back as soon as this process closes its connections, as by `_exit`. It
  // returns within 200 ms, whatever the nodes do. Call it once, and do not use the store afterwards.
  void leave();

 private:
  explicit Remote(Wakeup has_left) : has_left_(std::move(has_left)) {}
  Status open(const RemoteOptions& options);
  void run_control();
  void tell_nodes_of_leaving();

  BackendContext context_;
  std::optional<Roster> roster_;
  Lz4Host tier_host_;
  FingerprintKey bundle_key_;
  std::optional<Store> store_;
  std::optional<TieredStore> tier_;
  std::atomic<bool> leaving_ = false;  // Orders nothing: the mailbox's lock does, as it wakes the thread.
  Wakeup has_left_;
  Thread control_;
  Thread stand_in_;  // Tells the other nodes while the control thread waits for one.
};

}  // namespace farheap

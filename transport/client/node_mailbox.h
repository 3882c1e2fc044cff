// Carries requests from the pager's thread to the control thread, and events back. Its lock is never held
// across anything that can block.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <optional>
#include <vector>

#include "core/store/nodes/node_control.h"
#include "transport/os/poller.h"

namespace farheap {

class NodeMailbox final : public NodeControl {
 public:
  // Makes the descriptors.
  Status open();

  // The pager's thread, which sleeps on `data`.
  void send(NodeRequest request) override;
  void receive(std::vector<NodeEvent>& events) override;

  // The control thread, which sleeps on `control`. It takes requests until there is none.
  std::optional<NodeRequest> take_request();
  void post(NodeEvent event);

  // Any thread.
  void wake_control();
  Poller& data() { return data_->poller; }
  Poller& control() { return control_->poller; }
  int data_descriptor() const { return data_->poller.descriptor(); }
  int control_descriptor() const { return control_->poller.descriptor(); }

 private:
  struct Sleeper {
    Poller poller;
    Wakeup wakeup;
  };

  static Status open(std::optional<Sleeper>& sleeper);
  static void raise(std::atomic<bool>& flag, const Sleeper& sleeper);

  std::optional<Sleeper> data_;
  std::optional<Sleeper> control_;
  std::mutex mutex_;
  std::deque<NodeRequest> requests_;
  std::vector<NodeEvent> events_;
  // Each is true while its wakeup is signalled, and changes only under the lock. Reading one without the
  // lock orders nothing: whoever misses it is woken by the descriptor.
  std::atomic<bool> pager_woken_ = false;
  std::atomic<bool> control_woken_ = false;
};

}  // namespace farheap

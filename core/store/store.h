// The PageStore over any number of nodes. It does no I/O: channels, grants and news of nodes come through
// a NodeControl, and the time with each poll. One thread at a time calls it.
#pragma once

#include <span>
#include <vector>

#include "core/store/slots/slab_allocator.h"
#include "core/store/transfer/replicator.h"
#include "core/store/transfer/transfer_scheduler.h"

namespace farheap {

class Store final : public PageStore {
 public:
  Store(const StoreOptions& options, NodeControl& control, RemoteCounters& counters);
  ~Store() override;

  std::size_t allocate(std::span<Slot> slots) override;
  Room room() const override { return allocator_.room(); }
  bool is_scarce() const override { return allocator_.is_scarce(); }
  void retain(Slot slot) override { slabs_.retain(slot); }
  void release(Slot slot) override;
  bool is_on_disk(Slot slot) const override { return slabs_[slab_id_of(slot)].spilled; }
  void submit(Transfer& transfer) override { scheduler_.submit(transfer); }
  void promote(Transfer& transfer) override { scheduler_.promote(transfer); }
  std::size_t poll(Instant now, std::span<Transfer*> finished) override;
  Instant next_deadline() const override;
  // The mean over the nodes, by what each holds.
  Path path() const override { return path_; }

  // Arms every channel. If it returns true, sleep until one of them or the control side has something,
  // or until `next_deadline`.
  bool arm();

  // The store may take `remote_max_bytes` for each process that it serves, and for one at least.
  void set_process_count(std::size_t count);

 private:
  void take_events();
  void absorb(NodeEvent& event);
  void review();
  void start_background();
  void drive_links(bool idle_too);
  bool drive(NodeView& node);
  void cut_off(NodeView& node, const char* problem);
  Instant stall_time(const NodeView& node) const;
  void publish_nodes();
  void publish_traffic();
  void measure_path();

  const StoreOptions options_;
  NodeControl& control_;
  RemoteCounters& counters_;
  NodeSet nodes_;
  SlabTable slabs_;
  SlabAllocator allocator_;
  TransferScheduler scheduler_;
  Replicator replicator_;
  std::vector<NodeEvent> events_;
  Path path_;

  // Time as the store counts it, which leaves out most of any spell in which this process was stopped.
  Instant now_;
  Instant polled_at_;
  Instant review_due_;
  bool slept_ = false;
  bool put_off_bulk_ = false;
};

}  // namespace farheap

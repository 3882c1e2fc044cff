#include "transport/channels/rdma/rdma_channel.h"

#include <fcntl.h>

#include <algorithm>
#include <optional>

#include "core/channel/calibrated_policy.h"
#include "core/channel/instruction.h"
#include "transport/channels/rdma/queue_pairs.h"
#include "transport/channels/rdma/send_queue.h"
#include "transport/os/clock.h"

namespace farheap {
namespace {

// Devices offer about 30, but every place in a send queue is sized, and locked, for the most.
constexpr int kMaxPieces = 16;
constexpr std::size_t kUrgentLane = 0;
constexpr std::size_t kBulkLane = 1;

ChannelLimits limits_of(const Device& device) {
  const ibv_device_attr& offered = device.attributes();
  const auto places = static_cast<std::uint32_t>(std::min(offered.max_qp_wr, offered.max_cqe));
  const int read_pieces = offered.max_sge_rd > 0 ? offered.max_sge_rd : offered.max_sge;  // Not all say.
  return {.max_in_flight = std::min(places / SendQueue::kPlacesPerInstruction, kMaxInFlight),
          .max_segments = static_cast<std::uint32_t>(std::min({offered.max_sge, read_pieces, kMaxPieces})),
          .max_instruction_bytes = kMaxInstructionBytes,
          .needs_registration = true};
}

std::size_t index_of(BufferKey key) { return static_cast<std::size_t>(key) - 1; }

class RdmaChannel final : public Channel {
 public:
  explicit RdmaChannel(std::shared_ptr<Device> device)
      : device_(std::move(device)), limits_(limits_of(*device_)) {}

  Status connect(const RdmaChannelOptions& options) {
    if (Status status = create_queues(); !status.ok()) return status;
    const Result<wire::QueueEndpoint> node = options.exchange(queues_->endpoint());
    if (!node.ok()) return node.status();
    lanes_.reserve(2);
    for (const std::size_t lane : {kUrgentLane, kBulkLane}) {
      lanes_.emplace_back(SendQueue::Setup{.queue = queues_->queue(lane),
                                           .completions = completion_queues_[lane].get(),
                                           .limits = limits_,
                                           .max_inline_bytes = queues_->max_inline_bytes()},
                          make_policy(options.notify_policy), counters_);
    }
    lifetime_ = options.lifetime;
    return queues_->connect(*node);
  }

  ChannelLimits limits() const override { return limits_; }
  const ChannelCounters& counters() const override { return counters_; }

  Result<BufferKey> register_buffer(std::span<std::byte> buffer) override {
    if (device_->inherited())
      return Status{Error::kDisconnected, "a fork child must open a channel of its own"};
    Result<Owned<ibv_mr>> region = device_->register_memory(*domain_, buffer, IBV_ACCESS_LOCAL_WRITE);
    if (!region.ok()) return region.status();
    auto place = std::ranges::find(buffers_, nullptr, &Owned<ibv_mr>::get);
    if (place == buffers_.end()) place = buffers_.emplace(place);
    *place = std::move(*region);
    return static_cast<BufferKey>(place - buffers_.begin() + 1);
  }

  void unregister_buffer(BufferKey key) override {
    if (index_of(key) < buffers_.size()) buffers_[index_of(key)].reset();
  }

  std::size_t post(std::span<const Instruction> batch) override {
    const bool usable = check_health();
    const Instant now = monotonic_now();
    std::size_t accepted = 0;
    for (const Instruction& instruction : batch) {
      SendQueue& lane = lanes_[instruction.mark == Mark::kUrgent ? kUrgentLane : kBulkLane];
      if (lane.full()) break;
      const Error error = usable ? chain(lane, instruction, now) : Error::kDisconnected;
      if (error != Error::kNone) lane.refuse(instruction.tag, error);
      ++accepted;
    }
    for (SendQueue& lane : lanes_) lane.ring();
    counters_.instructions += accepted;
    return accepted;
  }

  void promote(std::uint64_t tag) override {
    if (check_health() && lanes_[kBulkLane].is_in_silent_tail(tag)) lanes_[kBulkLane].signal_tail();
  }

  std::size_t poll(std::span<Completion> completions) override {
    for (SendQueue& lane : lanes_) {
      if (!check_health()) break;
      if (lane.has_silent_tail() && monotonic_now() >= lane.deadline()) lane.signal_tail();
      lane.collect();
    }
    check_health();
    const std::size_t urgent = lanes_[kUrgentLane].harvest(completions);
    return urgent + lanes_[kBulkLane].harvest(completions.subspan(urgent));
  }

  bool arm() override {
    if (!device_->inherited()) take_events();
    for (const std::size_t lane : {kUrgentLane, kBulkLane}) {
      if (!check_health() || lanes_[lane].idle()) continue;
      // A thread that sleeps posts nothing more, so there is nothing to gain by holding on.
      lanes_[lane].signal_tail();
      if (!std::exchange(event_requested_[lane], true)) ibv_req_notify_cq(completion_queues_[lane].get(), 0);
      lanes_[lane].collect();  // A completion from before the request raises no event.
    }
    check_health();
    return std::ranges::none_of(lanes_, &SendQueue::has_finished);
  }

  int descriptor() const override { return descriptor_; }
  bool broken() const override {
    return device_->inherited() || std::ranges::any_of(lanes_, &SendQueue::failed);
  }

 private:
  Status create_queues() {
    const Verbs& verbs = device_->verbs();
    Result<Owned<ibv_pd>> domain = device_->create_domain();
    if (!domain.ok()) return domain.status();
    domain_ = std::move(*domain);
    Result<Owned<ibv_comp_channel>> events =
        device_->own(verbs.create_comp_channel(device_->context()), verbs.destroy_comp_channel,
                     "create a completion channel");
    if (!events.ok()) return events.status();
    events_ = std::move(*events);
    descriptor_ = events_->fd;
    ::fcntl(descriptor_, F_SETFL, O_NONBLOCK);
    QueuePairs::Shape shape{.depth = limits_.max_in_flight * SendQueue::kPlacesPerInstruction,
                            .max_segments = limits_.max_segments};
    for (const std::size_t lane : {kUrgentLane, kBulkLane}) {
      Result<Owned<ibv_cq>> queue =
          device_->create_completion_queue(static_cast<int>(shape.depth), events_.get());
      if (!queue.ok()) return queue.status();
      completion_queues_[lane] = std::move(*queue);
      shape.completion_queues[lane] = completion_queues_[lane].get();
    }
    Result<QueuePairs> queues = QueuePairs::create(*device_, *domain_, shape);
    if (!queues.ok()) return queues.status();
    limits_.max_instruction_bytes = std::min(queues->port().attributes.max_msg_sz, kMaxInstructionBytes);
    queues_ = std::move(*queues);
    return {};
  }

  // Checks here what the device would answer by breaking the connection.
  Error chain(SendQueue& lane, const Instruction& instruction, Instant now) {
    if (const Error error = check_instruction(instruction, limits_); error != Error::kNone) return error;
    if (is_atomic(instruction.opcode) && !device_->has_atomics()) return Error::kUnsupported;
    std::array<ibv_sge, kMaxPieces> pieces;
    std::size_t count = 0;
    for (const Segment& segment : instruction.segments) {
      if (segment.bytes == 0) continue;  // To some devices, a length of zero means 2 GiB.
      const ibv_mr* const buffer = buffer_of(segment);
      if (buffer == nullptr) return Error::kInvalid;
      pieces[count++] = {reinterpret_cast<std::uintptr_t>(segment.data), segment.bytes, buffer->lkey};
    }
    lane.chain(instruction, std::span{pieces}.first(count), now);
    return Error::kNone;
  }

  const ibv_mr* buffer_of(const Segment& segment) const {
    const std::size_t index = index_of(segment.key);
    if (index >= buffers_.size() || buffers_[index] == nullptr) return nullptr;
    const ibv_mr& buffer = *buffers_[index];
    const std::uintptr_t offset =
        reinterpret_cast<std::uintptr_t>(segment.data) - reinterpret_cast<std::uintptr_t>(buffer.addr);
    return offset <= buffer.length && segment.bytes <= buffer.length - offset ? &buffer : nullptr;
  }

  void take_events() {
    ibv_cq* queue = nullptr;
    void* unused = nullptr;
    while (std::ranges::any_of(event_requested_, std::identity{}) &&
           device_->verbs().get_cq_event(events_.get(), &queue, &unused) == 0) {
      device_->verbs().ack_cq_events(queue, 1);
      event_requested_[queue == completion_queues_[kUrgentLane].get() ? kUrgentLane : kBulkLane] = false;
    }
  }

  // Once either lane has failed, stops the device from touching any buffer, and then fails the rest.
  bool check_health() {
    if (!broken()) return true;
    queues_->destroy();
    for (SendQueue& lane : lanes_) lane.abandon();
    return false;
  }

  // In the order of their making, since each must be destroyed before those above it.
  std::shared_ptr<void> lifetime_;
  std::shared_ptr<Device> device_;
  Owned<ibv_pd> domain_;
  std::vector<Owned<ibv_mr>> buffers_;
  Owned<ibv_comp_channel> events_;
  std::array<Owned<ibv_cq>, 2> completion_queues_;
  std::optional<QueuePairs> queues_;

  ChannelLimits limits_;
  ChannelCounters counters_;
  std::vector<SendQueue> lanes_;
  std::array<bool, 2> event_requested_{};
  int descriptor_ = -1;
};

}  // namespace

Result<std::unique_ptr<Channel>> make_rdma_channel(const RdmaChannelOptions& options) {
  const Result<Verbs> verbs = load_verbs(options.verbs);
  if (!verbs.ok()) return verbs.status();
  const Result<PortWish> wish = PortWish::of_connection(options.local);
  if (!wish.ok()) return wish.status();
  Result<std::shared_ptr<Device>> device = Device::open(*verbs, *wish);
  if (!device.ok()) return device.status();
  auto channel = std::make_unique<RdmaChannel>(std::move(*device));
  if (Status status = channel->connect(options); !status.ok()) return status;
  return std::unique_ptr<Channel>{std::move(channel)};
}

}  // namespace farheap

#include "transport/channels/tcp/tcp_channel.h"

#include "transport/channels/tcp/client_lane.h"
#include "transport/os/poller.h"

namespace farheap {
namespace {

// A closed idle lane keeps the descriptor readable. Looking for that only after this many wake-ups that
// brought nothing spares an idle channel a system call each time that a busy neighbour wakes its thread.
constexpr unsigned kEmptyWakeupsPerProbe = 16;

class TcpChannel final : public Channel {
 public:
  TcpChannel(Descriptor urgent, Descriptor bulk, Poller poller)
      : poller_(std::move(poller)),
        urgent_(std::move(urgent), counters_),
        bulk_(std::move(bulk), counters_) {}

  ChannelLimits limits() const override { return ClientLane::kLimits; }
  const ChannelCounters& counters() const override { return counters_; }
  Result<BufferKey> register_buffer(std::span<std::byte> /*buffer*/) override {
    return BufferKey::kUnregistered;
  }

  std::size_t post(std::span<const Instruction> batch) override {
    std::size_t accepted = 0;
    bool has_bulk = false;
    for (const Instruction& instruction : batch) {
      const bool is_urgent = instruction.mark == Mark::kUrgent;
      if (!(is_urgent ? urgent_ : bulk_).accept(instruction)) break;
      has_bulk |= !is_urgent;
      ++accepted;
    }
    urgent_.send();
    if (has_bulk) bulk_.send();
    spread_failure();
    return accepted;
  }

  void promote(std::uint64_t tag) override {
    if (const std::optional<std::uint32_t> number = bulk_.worth_promoting(tag))
      urgent_.send_promotion(*number);
  }

  std::size_t poll(std::span<Completion> completions) override {
    std::size_t count = advance(urgent_, completions);
    // Whoever waits for an Urgent completion gets it before any bulk bytes are moved, but never twice
    // running.
    bulk_was_skipped_ = count > 0 && !bulk_was_skipped_;
    if (!bulk_was_skipped_) count += advance(bulk_, completions.subspan(count));
    if (std::exchange(armed_, false) && count == 0 && ++empty_wakeups_ % kEmptyWakeupsPerProbe == 0) {
      urgent_.probe_if_idle();
      bulk_.probe_if_idle();
    }
    spread_failure();
    return count;
  }

  bool arm() override {
    spread_failure();
    if (urgent_.has_work_now() || bulk_.has_work_now()) return false;
    if (!failed_) {
      watch_for_room(urgent_, urgent_watches_room_);
      watch_for_room(bulk_, bulk_watches_room_);
    }
    armed_ = true;
    return true;
  }

  int descriptor() const override { return poller_.descriptor(); }
  bool broken() const override { return urgent_.broken() || bulk_.broken(); }

 private:
  static std::size_t advance(ClientLane& lane, std::span<Completion> completions) {
    lane.send();
    lane.receive();
    return lane.harvest(completions);
  }

  void watch_for_room(const ClientLane& lane, bool& watching) {
    if (lane.waits_for_room() == watching) return;
    watching = !watching;
    poller_.change(lane.socket(), watching ? EPOLLIN | EPOLLOUT : EPOLLIN, 0);
  }

  void spread_failure() {
    if (!broken() || std::exchange(failed_, true)) return;
    for (ClientLane* lane : {&urgent_, &bulk_}) {
      lane->fail();
      poller_.remove(lane->socket());
    }
  }

  ChannelCounters counters_;
  Poller poller_;
  ClientLane urgent_;
  ClientLane bulk_;
  unsigned empty_wakeups_ = 0;
  bool urgent_watches_room_ = false;
  bool bulk_watches_room_ = false;
  bool bulk_was_skipped_ = false;
  bool armed_ = false;
  bool failed_ = false;
};

}  // namespace

Result<std::unique_ptr<Channel>> make_tcp_channel(Descriptor urgent, Descriptor bulk) {
  Result<Poller> poller = Poller::create();
  if (!poller.ok()) return poller.status();
  for (const int socket : {urgent.get(), bulk.get()}) {
    if (Status status = poller->add(socket, EPOLLIN, 0); !status.ok()) return status;
  }
  return std::unique_ptr<Channel>{
      std::make_unique<TcpChannel>(std::move(urgent), std::move(bulk), std::move(*poller))};
}

}  // namespace farheap

#include "tools/bench/blocking_channel.h"

#include <poll.h>

#include <atomic>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>
#include <thread>

#include "transport/os/poller.h"

namespace farheap::bench {
namespace {

// An instruction whose pages are with the workers.
struct Pending {
  std::uint64_t tag = 0;
  std::atomic<std::uint32_t> pages_left{0};
  std::atomic<Error> error{Error::kNone};
};

struct PageRequest {
  Opcode opcode;
  RemoteArea area;
  std::uint64_t offset;
  Segment page;
  Pending* whole;
};

class Worker {
 public:
  Worker(std::unique_ptr<Channel> channel, const Wakeup& finished)
      : channel_(std::move(channel)), finished_(finished), thread_([this] { work(); }) {}

  ~Worker() {
    change([&] { stopping_ = true; });
    thread_.join();
  }

  void submit(const PageRequest& request) {
    change([&] { queue_.push_back(request); });
  }

 private:
  void change(const auto& action) {
    {
      const std::lock_guard lock{mutex_};
      action();
    }
    changed_.notify_one();
  }

  // Swapping the queues means that this thread never allocates, which inside a paged program it must not.
  void work() {
    // Set through libc, the mask lets in the signal by which setuid reaches every thread.
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, nullptr);
    while (true) {
      {
        std::unique_lock lock{mutex_};
        changed_.wait(lock, [&] { return stopping_ || !queue_.empty(); });
        if (stopping_) return;
        std::swap(queue_, taken_);
      }
      for (const PageRequest& request : taken_) {
        if (const Error error = transfer(request); error != Error::kNone) request.whole->error = error;
        if (--request.whole->pages_left == 0) finished_.signal();
      }
      taken_.clear();
    }
  }

  Error transfer(const PageRequest& request) {
    const Instruction instruction{.opcode = request.opcode,
                                  .mark = Mark::kBarrier,
                                  .area = request.area,
                                  .offset = request.offset,
                                  .segments = {&request.page, 1}};
    CHECK(channel_->post({&instruction, 1}) == 1);
    Completion completion;
    do {
      if (channel_->arm()) wait_for(channel_->descriptor(), POLLIN, kNever);
    } while (channel_->poll({&completion, 1}) == 0);
    return completion.error;
  }

  std::unique_ptr<Channel> channel_;
  const Wakeup& finished_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<PageRequest> queue_;
  std::vector<PageRequest> taken_;
  bool stopping_ = false;
  std::thread thread_;
};

class BlockingChannel final : public Channel {
 public:
  BlockingChannel(std::vector<std::unique_ptr<Channel>> channels, Poller poller, Wakeup finished)
      : urgent_(std::move(channels.back())), poller_(std::move(poller)), finished_(std::move(finished)) {
    channels.pop_back();
    for (auto& channel : channels) workers_.emplace_back(std::move(channel), finished_);
    CHECK(poller_.add(finished_.descriptor(), EPOLLIN, 0).ok());
    CHECK(urgent_->descriptor() < 0 || poller_.add(urgent_->descriptor(), EPOLLIN, 0).ok());
  }

  std::size_t post(std::span<const Instruction> batch) override {
    std::size_t accepted = 0;
    for (const Instruction& instruction : batch) {
      const bool urgent = instruction.mark == Mark::kUrgent;
      const bool has_room = urgent ? urgent_->post({&instruction, 1}) == 1 : share_out(instruction);
      if (!has_room) break;
      ++accepted;
    }
    return accepted;
  }

  std::size_t poll(std::span<Completion> completions) override {
    std::size_t count = urgent_->poll(completions);
    for (; count < completions.size() && oldest_is_done(); pending_.pop_front()) {
      completions[count++] = {pending_.front().tag, pending_.front().error};
    }
    return count;
  }

  bool arm() override {
    finished_.clear();
    return !oldest_is_done() && urgent_->arm();
  }

  ChannelLimits limits() const override { return urgent_->limits(); }
  const ChannelCounters& counters() const override { return urgent_->counters(); }
  Result<BufferKey> register_buffer(std::span<std::byte> buffer) override {
    return urgent_->register_buffer(buffer);
  }
  void promote(std::uint64_t /*tag*/) override {}
  int descriptor() const override { return poller_.descriptor(); }
  bool broken() const override { return urgent_->broken(); }

 private:
  bool oldest_is_done() const { return !pending_.empty() && pending_.front().pages_left == 0; }

  // A remote page always goes to the same worker, which keeps its reads behind its writes.
  bool share_out(const Instruction& instruction) {
    if (pending_.size() >= limits().max_in_flight) return false;
    Pending& whole = pending_.emplace_back();
    whole.tag = instruction.tag;
    for (const Segment& segment : instruction.segments) whole.pages_left += segment.bytes / kPageBytes;
    std::uint64_t offset = instruction.offset;
    for (const Segment& segment : instruction.segments) {
      CHECK(segment.bytes % kPageBytes == 0);
      for (std::size_t at = 0; at < segment.bytes; at += kPageBytes, offset += kPageBytes) {
        const Segment page{segment.data + at, kPageBytes};
        workers_[offset / kPageBytes % workers_.size()].submit(
            {instruction.opcode, instruction.area, offset, page, &whole});
      }
    }
    return true;
  }

  std::unique_ptr<Channel> urgent_;
  Poller poller_;
  Wakeup finished_;
  std::deque<Pending> pending_;
  std::deque<Worker> workers_;
};

}  // namespace

Result<std::unique_ptr<Channel>> open_blocking_channel(Session& session, unsigned threads, Instant deadline) {
  std::vector<std::unique_ptr<Channel>> channels;
  while (channels.size() <= threads) {
    auto channel = session.open_channel(deadline);
    if (!channel.ok()) return channel.status();
    channels.push_back(std::move(*channel));
  }
  auto poller = Poller::create();
  if (!poller.ok()) return poller.status();
  auto finished = Wakeup::create();
  if (!finished.ok()) return finished.status();
  return {std::make_unique<BlockingChannel>(std::move(channels), std::move(*poller), std::move(*finished))};
}

}  // namespace farheap::bench

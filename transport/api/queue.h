// What a farheap_queue is: a session with one node, its channel, and the regions and buffers that its
// instructions may name. One thread at a time. A method that returns `int` fails as <farheap.h> does.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "transport/api/pipeline.h"
#include "transport/api/readiness.h"
#include "transport/os/mapping.h"

namespace farheap::api {

class Queue {
 public:
  static Result<std::unique_ptr<Queue>> open(const NodeUrl& url, SessionOptions options, Duration timeout);
  Queue(std::unique_ptr<Session> session, std::unique_ptr<Channel> channel, Mapping pages, Segment words,
        Duration timeout);
  ~Queue();

  // A fork child must not use its parent's connection. It may call nothing else but the destructor.
  bool is_inherited() const { return *pages_.data() == std::byte{0}; }

  farheap_queue_info inspect() const;
  int descriptor();

  int register_buffer(std::span<std::byte> memory);
  int unregister_buffer(const void* start);

  int open_region(std::string_view name, std::uint64_t bytes, unsigned flags, farheap_region& region);
  int close_region(std::uint64_t id);
  int remove_region(std::string_view name);

  int post(std::span<const farheap_instruction> batch);
  int poll(std::span<farheap_completion> completions);
  int wait(std::span<farheap_completion> completions, Duration patience);
  int execute(std::span<const farheap_instruction> batch, std::uint64_t* values);

 private:
  int prepare_drafts(std::span<const farheap_instruction> batch);
  void await(Duration patience);
  void sleep_until(Instant deadline);
  int deliver(std::span<farheap_completion> completions);
  int after_call(const Status& status);
  void update_readiness();

  // The channel, which is in the pipeline, must go before the memory and the session that it uses.
  std::unique_ptr<Session> session_;
  Mapping pages_;  // One that a fork child finds wiped, and one for the tasks' words.
  Buffers buffers_;
  Regions regions_{*session_};
  const ChannelLimits limits_;
  const Duration timeout_;
  const Duration spin_;
  Pipeline pipeline_;
  std::optional<Readiness> readiness_;  // Kept up only once somebody has asked for it.
  std::uint64_t posted_ = 0;
  Instant next_listen_{};
};

}  // namespace farheap::api

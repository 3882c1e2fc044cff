#include "transport/api/queue.h"

#include <poll.h>
#include <sched.h>
#include <sys/mman.h>

#include "transport/api/errors.h"
#include "transport/os/clock.h"
#include "transport/os/system_error.h"

namespace farheap::api {
namespace {

// Longer than a peer takes to be woken and to answer, or two that once slept would go on sleeping in turn.
constexpr Duration kSpin = std::chrono::microseconds{100};
// Instructions on shm succeed without the node, so waiting also looks for its end this often.
constexpr Duration kListenInterval = std::chrono::milliseconds{10};
constexpr Duration kGoodbyePatience = std::chrono::seconds{5};

static_assert(Pipeline::kWordsBytes <= kPageBytes && Pipeline::kDepth <= kMaxWatches);

// Spinning on tcp takes system calls, and on one core it only delays the peer.
Duration spin_for(Scheme scheme) {
  cpu_set_t cores;
  const bool alone = ::sched_getaffinity(0, sizeof cores, &cores) == 0 && CPU_COUNT(&cores) == 1;
  return scheme == Scheme::kTcp || alone ? Duration::zero() : kSpin;
}

// Precise to a few milliseconds, and several times cheaper than the usual clock.
Instant coarse_now() {
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return Instant{std::chrono::seconds{now.tv_sec} + Duration{now.tv_nsec}};
}

}  // namespace

Result<std::unique_ptr<Queue>> Queue::open(const NodeUrl& url, SessionOptions options, Duration timeout) {
  Result<Mapping> pages = Mapping::anonymous(2 * kPageBytes);
  if (!pages.ok()) return pages.status();
  if (::madvise(pages->data(), kPageBytes, MADV_WIPEONFORK) != 0) return system_failure("guard against fork");
  *pages->data() = std::byte{1};

  // A queue never resumes: nobody could tell whether an atomic that was in flight had happened.
  options.hold = Duration::zero();
  const Instant deadline = deadline_in(timeout);
  Result<std::unique_ptr<Session>> session = Session::connect(url, options, deadline);
  if (!session.ok()) return session.status();
  Result<std::unique_ptr<Channel>> channel = (*session)->open_channel(deadline);
  if (!channel.ok()) return channel.status();
  const std::span<std::byte> words = pages->bytes().subspan(kPageBytes, Pipeline::kWordsBytes);
  const Result<BufferKey> key = (*channel)->register_buffer(words);
  if (!key.ok()) return key.status();
  return std::make_unique<Queue>(std::move(*session), std::move(*channel), std::move(*pages),
                                 Segment{words.data(), Pipeline::kWordsBytes, *key}, timeout);
}

Queue::Queue(std::unique_ptr<Session> session, std::unique_ptr<Channel> channel, Mapping pages, Segment words,
             Duration timeout)
    : session_(std::move(session)),
      pages_(std::move(pages)),
      limits_(channel->limits()),
      timeout_(timeout),
      spin_(spin_for(session_->url().scheme)),
      pipeline_(*session_, std::move(channel), words, timeout) {}

Queue::~Queue() {
  // A fork child only closes its copies of the descriptors: an rdma channel leaves inherited objects alone.
  if (is_inherited() || !pipeline_.failure().ok()) return;
  pipeline_.abandon({Error::kDisconnected, "closed"});
  // So that its regions are gone when this returns. If it fails, they go when the connection closes.
  static_cast<void>(session_->goodbye(deadline_in(std::min(timeout_, kGoodbyePatience))));
}

farheap_queue_info Queue::inspect() const {
  return {.depth = Pipeline::kDepth,
          .max_segments = limits_.max_segments,
          .max_bytes = limits_.max_instruction_bytes,
          .instructions = posted_,
          .work_requests = pipeline_.counters().work_requests,
          .doorbells = pipeline_.counters().doorbells};
}

int Queue::descriptor() {
  if (!readiness_) {
    if (!pipeline_.failure().ok()) return fail(pipeline_.failure());
    Result<Readiness> readiness =
        Readiness::create({pipeline_.channel()->descriptor(), session_->descriptor()});
    if (!readiness.ok()) return fail(readiness.status());
    readiness_.emplace(std::move(*readiness));
    update_readiness();
  }
  return readiness_->descriptor();
}

void Queue::update_readiness() {
  if (!readiness_) return;
  if (!pipeline_.arm()) return readiness_->raise();
  readiness_->lower_until(pipeline_.next_deadline());
}

int Queue::register_buffer(std::span<std::byte> memory) {
  if (!pipeline_.failure().ok()) return fail(pipeline_.failure());
  return report(buffers_.add(memory, *pipeline_.channel()));
}

int Queue::unregister_buffer(const void* start) {
  if (pipeline_.outstanding() > 0) {
    return fail(FARHEAP_BUSY, "collect every completion before unregistering a buffer");
  }
  return report(buffers_.remove(start, pipeline_.channel()));
}

int Queue::open_region(std::string_view name, std::uint64_t bytes, unsigned flags, farheap_region& region) {
  if (!pipeline_.failure().ok()) return fail(pipeline_.failure());
  const Result<farheap_region> opened = regions_.open(name, bytes, flags, deadline_in(timeout_));
  if (opened.ok()) region = *opened;
  return after_call(opened.status());
}

int Queue::close_region(std::uint64_t id) { return after_call(regions_.close(id)); }

int Queue::remove_region(std::string_view name) {
  if (!pipeline_.failure().ok()) return fail(pipeline_.failure());
  return after_call(session_->remove_region(name, deadline_in(timeout_)));
}

// A call on the session may break it, and sets aside notices for which its descriptor is no longer readable.
int Queue::after_call(const Status& status) {
  if (session_->broken() && !status.ok()) pipeline_.abandon(status);
  pipeline_.listen();
  update_readiness();
  return report(status);
}

int Queue::prepare_drafts(std::span<const farheap_instruction> batch) {
  if (!pipeline_.failure().ok()) return fail(pipeline_.failure());
  if (batch.size() > pipeline_.room()) {
    return fail(batch.size() > Pipeline::kDepth ? FARHEAP_INVALID : FARHEAP_QUEUE_FULL,
                "a queue holds %zu instructions, and has room for %zu of these %zu; collect completions, or "
                "post fewer",
                Pipeline::kDepth, pipeline_.room(), batch.size());
  }
  const Scope scope{.regions = regions_, .buffers = buffers_, .limits = limits_, .timeout = timeout_};
  for (std::size_t position = 0; position < batch.size(); ++position) {
    const int code = prepare(pipeline_.draft(position), batch[position], scope);
    if (code != FARHEAP_OK) return fail(code, "instruction %zu: %s", position, farheap_message());
  }
  posted_ += batch.size();
  return FARHEAP_OK;
}

int Queue::post(std::span<const farheap_instruction> batch) {
  if (const int code = prepare_drafts(batch); code != FARHEAP_OK) return code;
  pipeline_.commit(batch.size());
  update_readiness();
  return FARHEAP_OK;
}

int Queue::poll(std::span<farheap_completion> completions) {
  pipeline_.advance();
  if (readiness_ && !pipeline_.has_finished()) pipeline_.listen();
  return deliver(completions);
}

int Queue::wait(std::span<farheap_completion> completions, Duration patience) {
  await(patience);
  return deliver(completions);
}

int Queue::execute(std::span<const farheap_instruction> batch, std::uint64_t* values) {
  if (pipeline_.outstanding() > 0)
    return fail(FARHEAP_BUSY, "collect every completion before farheap_execute");
  if (const int code = prepare_drafts(batch); code != FARHEAP_OK) return code;
  Instruction* last_in_bulk = nullptr;
  for (std::size_t position = 0; position < batch.size(); ++position) {
    Task& task = pipeline_.draft(position);
    task.completion.tag = position;
    if (task.opcode != FARHEAP_FENCE && task.step.mark != Mark::kUrgent) last_in_bulk = &task.step;
  }
  if (last_in_bulk != nullptr) last_in_bulk->mark = Mark::kBarrier;
  pipeline_.commit(batch.size());

  int first_error = FARHEAP_OK;
  std::string first_message;
  while (pipeline_.outstanding() > 0) {
    await(Duration::max());
    for (farheap_completion completion{}; pipeline_.take({&completion, 1}) == 1;) {
      if (values != nullptr) values[completion.tag] = completion.value;
      if (completion.error == FARHEAP_OK || first_error != FARHEAP_OK) continue;
      first_error = completion.error;
      first_message = farheap_message();
    }
  }
  update_readiness();
  return first_error == FARHEAP_OK ? FARHEAP_OK : fail(first_error, "%s", first_message.c_str());
}

// Until a task has finished, or none is outstanding.
void Queue::await(Duration patience) {
  if (const Instant now = coarse_now(); now >= next_listen_) {
    next_listen_ = now + kListenInterval;
    pipeline_.listen();
  }
  if (pipeline_.has_finished() || pipeline_.outstanding() == 0) return;
  const Instant deadline = deadline_in(patience);
  const Instant spin_end = deadline_in(spin_);
  for (Instant now = spin_end - spin_;; now = monotonic_now()) {
    if (now >= spin_end && now < deadline && pipeline_.arm()) sleep_until(deadline);
    pipeline_.advance();
    if (pipeline_.has_finished() || now >= deadline) return;
  }
}

void Queue::sleep_until(Instant deadline) {
  deadline = std::min(deadline, pipeline_.next_deadline());
  std::array<pollfd, 2> sources{{{.fd = session_->descriptor(), .events = POLLIN},
                                 {.fd = pipeline_.channel()->descriptor(), .events = POLLIN}}};
  const timespec left = time_until(deadline);
  ::ppoll(sources.data(), sources.size(), deadline == kNever ? nullptr : &left, nullptr);
  if (sources[0].revents != 0) pipeline_.listen();
}

int Queue::deliver(std::span<farheap_completion> completions) {
  const std::size_t count = pipeline_.take(completions);
  update_readiness();
  if (count == 0 && !pipeline_.failure().ok()) return fail(pipeline_.failure());
  return static_cast<int>(count);
}

}  // namespace farheap::api

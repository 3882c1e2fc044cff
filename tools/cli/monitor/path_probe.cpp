#include "tools/cli/monitor/path_probe.h"

#include <poll.h>

#include <algorithm>

#include "tools/cli/monitor/nodes.h"
#include "transport/os/clock.h"
#include "transport/os/entropy.h"
#include "transport/os/mapping.h"

namespace farheap::cli {
namespace {

constexpr std::uint32_t kPieceBytes = 128 * kKiB;
constexpr std::uint32_t kPieces = 16;
constexpr Duration kEachMeasure = std::chrono::milliseconds{300};

class Probe {
 public:
  Status open(const NodeUrl& url, const SessionOptions& options, std::uint64_t bytes) {
    const Instant deadline = deadline_in(kNodePatience);
    Status status = keep(Session::connect(url, options, deadline), session_);
    if (status.ok()) status = keep(Mapping::anonymous(bytes), buffer_);
    if (status.ok()) status = keep(session_->open_channel(deadline), channel_);
    if (status.ok()) status = keep(channel_->register_buffer(buffer_.bytes()), key_);
    return status;
  }

  Status borrow() {
    return keep(session_->grant_slab(buffer_.bytes().size(), deadline_in(kNodePatience)), slab_);
  }

  Status write_and_read_back() {
    const auto page = random_value<std::array<std::byte, kPageBytes>>();
    std::copy(page.begin(), page.end(), buffer_.data());
    if (Status status = transfer(Opcode::kWrite, kPageBytes, 1); !status.ok()) return status;
    std::fill_n(buffer_.data(), kPageBytes, std::byte{0});
    if (Status status = transfer(Opcode::kRead, kPageBytes, 1); !status.ok()) return status;
    return std::equal(page.begin(), page.end(), buffer_.data()) ? Status{}
                                                                : failure("a page came back changed");
  }

  // The median time of so many transfers at once.
  Result<Duration> time(Opcode opcode, std::uint32_t bytes, std::uint32_t count) {
    std::vector<Duration> times;
    for (const Instant end = deadline_in(kEachMeasure); times.empty() || monotonic_now() < end;) {
      const Instant start = monotonic_now();
      if (Status status = transfer(opcode, bytes, count); !status.ok()) return status;
      times.push_back(monotonic_now() - start);
    }
    std::ranges::sort(times);
    return times[times.size() / 2];
  }

 private:
  template <typename T>
  static Status keep(Result<T> result, T& field) {
    if (result.ok()) field = std::move(*result);
    return result.status();
  }

  Status failure(const char* what) const {
    const bool is_rdma = session_->url().scheme == Scheme::kRdma;
    return {Error::kUnreachable, to_string(session_->url()) + " answers, but " + what +
                                     (is_rdma ? "; check that both ends use one fabric and partition "
                                                "(FARHEAP_RDMA_DEVICE, FARHEAP_RDMA_PKEY), or use tcp://"
                                              : "; check the network")};
  }

  Status transfer(Opcode opcode, std::uint32_t bytes, std::uint32_t count) {
    std::array<Segment, kPieces> segments;
    std::array<Instruction, kPieces> batch;
    for (std::uint32_t index = 0; index < count; ++index) {
      const std::uint64_t offset = std::uint64_t{index} * bytes;
      segments[index] = {buffer_.data() + offset, bytes, key_};
      const Mark mark = count == 1 ? Mark::kUrgent : index + 1 == count ? Mark::kBarrier : Mark::kNone;
      batch[index] = {
          .opcode = opcode, .mark = mark, .area = slab_, .offset = offset, .segments = {&segments[index], 1}};
    }
    const Instant deadline = deadline_in(kNodePatience);
    std::array<Completion, kPieces> completions;
    for (std::size_t posted = 0, done = 0; done < count;) {
      posted += channel_->post(std::span{batch}.first(count).subspan(posted));
      const std::span<const Completion> finished = std::span{completions}.first(channel_->poll(completions));
      done += finished.size();
      const bool has_failed =
          std::ranges::any_of(finished, [](Completion one) { return one.error != Error::kNone; });
      if (has_failed ||
          (finished.empty() && channel_->arm() && !wait_for(channel_->descriptor(), POLLIN, deadline)))
        return failure("pages do not get through");
    }
    return {};
  }

  // Each outlives those below it.
  std::unique_ptr<Session> session_;
  Mapping buffer_;
  std::unique_ptr<Channel> channel_;
  BufferKey key_ = BufferKey::kUnregistered;
  RemoteArea slab_;
};

}  // namespace

Result<bool> check_path(const NodeUrl& url, const SessionOptions& options) {
  Probe probe;
  if (Status status = probe.open(url, options, kMinSlabBytes); !status.ok()) return status;
  const Status borrowed = probe.borrow();
  if (borrowed.error() == Error::kNoRoom) return false;
  const Status status = borrowed.ok() ? probe.write_and_read_back() : borrowed;
  return status.ok() ? Result<bool>{true} : status;
}

Result<PathFigures> measure_path(const NodeUrl& url, const SessionOptions& options) {
  constexpr std::uint64_t kBytes = std::uint64_t{kPieces} * kPieceBytes;
  Probe probe;
  Status status = probe.open(url, options, kBytes);
  if (status.ok()) status = probe.borrow();
  if (status.ok()) status = probe.write_and_read_back();
  if (!status.ok()) return status;
  const Result<Duration> writes = probe.time(Opcode::kWrite, kPieceBytes, kPieces);
  const Result<Duration> reads = writes.ok() ? probe.time(Opcode::kRead, kPieceBytes, kPieces) : writes;
  const Result<Duration> page = reads.ok() ? probe.time(Opcode::kRead, kPageBytes, 1) : reads;
  if (!page.ok()) return page.status();
  const auto rate = [](Duration time) { return kBytes / std::chrono::duration<double>{time}.count(); };
  return PathFigures{*page, rate(*reads), rate(*writes)};
}

}  // namespace farheap::cli

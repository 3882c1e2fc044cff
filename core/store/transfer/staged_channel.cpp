#include "core/store/transfer/staged_channel.h"

#include <algorithm>
#include <cstring>

#include "core/base/workers.h"

namespace farheap {
namespace {

constexpr std::uint32_t kCellsPerUrgentCell = 8;
constexpr Duration kWorkToSeal = std::chrono::nanoseconds{800};
constexpr Duration kWorkToCopy = std::chrono::nanoseconds{200};
constexpr int kFiller = 0xa5;

}  // namespace

void PageCipher::open_or_fill(const std::byte* record, std::byte* page) const {
  if (!open(record, page)) std::memset(page, kFiller, kPageBytes);
}

StagedChannel::StagedChannel(std::unique_ptr<Channel> inner, PageCipher* cipher, std::uint32_t records)
    : cipher_(cipher),
      record_bytes_(cipher != nullptr ? cipher->record_bytes() : kPageBytes),
      urgent_cells_(records / kCellsPerUrgentCell),
      buffer_(std::make_unique_for_overwrite<std::byte[]>(std::size_t{records} * record_bytes_)),
      cells_(records),
      inner_(std::move(inner)) {
  CHECK(records >= kMinRecords);
  batch_.reserve(records);
  segments_.reserve(records);
  crossing_.reserve(records);
}

Result<std::unique_ptr<Channel>> StagedChannel::create(std::unique_ptr<Channel> inner, PageCipher* cipher,
                                                       std::uint32_t records) {
  std::unique_ptr<StagedChannel> channel(new StagedChannel(std::move(inner), cipher, records));
  if (channel->inner_->limits().needs_registration) {
    const Result<BufferKey> key =
        channel->inner_->register_buffer({channel->record(0), channel->record(records)});
    if (!key.ok()) return key.status();
    channel->key_ = *key;
  }
  return std::unique_ptr<Channel>(std::move(channel));
}

ChannelLimits StagedChannel::limits() const {
  const ChannelLimits inner = inner_->limits();
  const auto pages = std::min<std::uint32_t>((cells_.size() - urgent_cells_) / 2,
                                             inner.max_instruction_bytes / record_bytes_);
  return {.max_in_flight = inner.max_in_flight,
          .max_segments = pages,
          .max_instruction_bytes = pages * static_cast<std::uint32_t>(kPageBytes)};
}

std::size_t StagedChannel::post(std::span<const Instruction> batch) {
  batch_.clear();
  segments_.clear();
  for (const Instruction& instruction : batch) {
    std::uint32_t count = 0;
    for (const Segment& segment : instruction.segments) count += segment.bytes / kPageBytes;
    const std::optional<std::uint32_t> first = find_cells(count, instruction.mark == Mark::kUrgent);
    if (!first) break;
    stage(instruction, *first, count);
  }
  if (batch_.empty()) return 0;
  for_each_crossing([this](std::byte* page, std::byte* record) {
    cipher_ != nullptr ? cipher_->seal(page, record) : void(std::memcpy(record, page, kPageBytes));
  });
  if (batch_.back().mark == Mark::kNone) batch_.back().mark = Mark::kBarrier;
  const std::size_t accepted = inner_->post(batch_);
  for (const Instruction& refused : std::span(batch_).subspan(accepted)) unstage(refused.tag, false);
  return accepted;
}

// Bulk traffic packs at the start of the buffer, which also keeps a light load in the cache.
std::optional<std::uint32_t> StagedChannel::find_cells(std::uint32_t count, bool urgent) const {
  const std::uint32_t bulk_cells = cells_.size() - urgent_cells_;
  const auto search = [&](std::uint32_t from, std::uint32_t end) -> std::optional<std::uint32_t> {
    for (std::uint32_t cell = from; cell < end;) {
      if (cells_[cell].frame != nullptr) {
        from = cell += std::max(cells_[cell].count, 1U);
      } else if (++cell - from == count) {
        return from;
      }
    }
    return std::nullopt;
  };
  if (!urgent) return search(0, bulk_cells);
  const std::optional<std::uint32_t> reserved = search(bulk_cells, cells_.size());
  return reserved ? reserved : search(0, cells_.size());
}

void StagedChannel::stage(const Instruction& instruction, std::uint32_t first, std::uint32_t count) {
  const bool reads = instruction.opcode == Opcode::kRead;
  std::uint32_t cell = first;
  for (const Segment& segment : instruction.segments) {
    for (std::byte* frame = segment.data; frame < segment.data + segment.bytes; frame += kPageBytes, ++cell) {
      cells_[cell].frame = frame;
      if (!reads) crossing_.push_back({frame, record(cell)});
    }
  }
  cells_[first] = {.frame = cells_[first].frame, .tag = instruction.tag, .count = count, .reads = reads};

  Instruction& inner = batch_.emplace_back(instruction);
  inner.tag = first;
  inner.offset = instruction.offset / kPageBytes * record_bytes_;
  inner.segments = {&segments_.emplace_back(Segment{record(first), count * record_bytes_, key_}), 1};
}

void StagedChannel::unstage(std::uint32_t first, bool deliver) {
  const std::uint32_t end = first + cells_[first].count;
  for (std::uint32_t cell = first; cell < end; ++cell) {
    if (deliver) crossing_.push_back({cells_[cell].frame, record(cell)});
    cells_[cell] = {};
  }
}

template <typename Cross>
void StagedChannel::for_each_crossing(Cross cross) {
  parallel_for(crossing_.size(), crossing_.size() * (cipher_ != nullptr ? kWorkToSeal : kWorkToCopy),
               [&](std::size_t index) { cross(crossing_[index].page, crossing_[index].record); });
  crossing_.clear();
}

void StagedChannel::promote(std::uint64_t tag) {
  const auto cell =
      std::ranges::find_if(cells_, [&](const Cell& at) { return at.count > 0 && at.tag == tag; });
  if (cell != cells_.end()) inner_->promote(cell - cells_.begin());
}

std::size_t StagedChannel::poll(std::span<Completion> completions) {
  const std::size_t count = inner_->poll(completions);
  for (Completion& completion : completions.first(count)) {
    const std::uint32_t first = completion.tag;
    completion.tag = cells_[first].tag;
    unstage(first, cells_[first].reads && completion.error == Error::kNone);
  }
  for_each_crossing([this](std::byte* page, std::byte* record) {
    cipher_ != nullptr ? cipher_->open_or_fill(record, page) : void(std::memcpy(page, record, kPageBytes));
  });
  return count;
}

}  // namespace farheap

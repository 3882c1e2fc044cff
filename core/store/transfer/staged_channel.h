// A channel that moves whole pages between any frames and a node by way of a small buffer of its own: the
// only memory that is registered, and the place where pages are sealed. One thread at a time drives it.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/channel/channel.h"

namespace farheap {

// Turns a page into the record that a node keeps, and back. Several threads may do so at once.
class PageCipher {
 public:
  virtual ~PageCipher() = default;

  virtual std::uint32_t record_bytes() const = 0;
  virtual void seal(const std::byte* page, std::byte* record) = 0;
  // False if `seal` did not make this record.
  virtual bool open(const std::byte* record, std::byte* page) const = 0;

  // A record that does not open gives a page of filler, which then fails the store's check like any other
  // corrupt page.
  void open_or_fill(const std::byte* record, std::byte* page) const;
};

// It takes reads and writes of whole pages, at offsets that count in pages.
class StagedChannel final : public Channel {
 public:
  static constexpr std::uint32_t kMinRecords = 16;

  // `cipher` may be null, and must outlive the channel.
  static Result<std::unique_ptr<Channel>> create(std::unique_ptr<Channel> inner, PageCipher* cipher,
                                                 std::uint32_t records);

  ChannelLimits limits() const override;
  const ChannelCounters& counters() const override { return inner_->counters(); }
  Result<BufferKey> register_buffer(std::span<std::byte> /*buffer*/) override {
    return BufferKey::kUnregistered;
  }
  std::size_t post(std::span<const Instruction> batch) override;
  void promote(std::uint64_t tag) override;
  std::size_t poll(std::span<Completion> completions) override;
  bool arm() override { return inner_->arm(); }
  int descriptor() const override { return inner_->descriptor(); }
  bool broken() const override { return inner_->broken(); }

 private:
  // An instruction takes adjacent cells, and the first of them describes it and is its inner tag.
  struct Cell {
    std::byte* frame = nullptr;  // Null while the cell is free.
    std::uint64_t tag = 0;
    std::uint32_t count = 0;
    bool reads = false;
  };

  // A page that is about to enter the buffer, or to leave it.
  struct Crossing {
    std::byte* page = nullptr;
    std::byte* record = nullptr;
  };

  StagedChannel(std::unique_ptr<Channel> inner, PageCipher* cipher, std::uint32_t records);
  std::byte* record(std::size_t cell) const { return buffer_.get() + cell * record_bytes_; }
  std::optional<std::uint32_t> find_cells(std::uint32_t count, bool urgent) const;
  void stage(const Instruction& instruction, std::uint32_t first, std::uint32_t count);
  void unstage(std::uint32_t first, bool deliver);
  template <typename Cross>
  void for_each_crossing(Cross cross);

  PageCipher* cipher_;
  std::uint32_t record_bytes_;
  std::uint32_t urgent_cells_;  // The last ones, which bulk traffic may not take.
  std::unique_ptr<std::byte[]> buffer_;
  BufferKey key_ = BufferKey::kUnregistered;
  std::vector<Cell> cells_;
  std::vector<Instruction> batch_;
  std::vector<Segment> segments_;
  std::vector<Crossing> crossing_;
  std::unique_ptr<Channel> inner_;  // Last, so that it lets go of the buffer before that is freed.
};

}  // namespace farheap

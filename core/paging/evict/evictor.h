// Has the helper take victims out. Zero and unchanged pages are then gone. The others gather in an eviction
// buffer, and leave as one write. Until that is acknowledged the buffer holds the page, so a fault on it is
// answered from there. For the pager's thread.
#pragma once

#include <array>
#include <cstdint>

#include "core/paging/evict/take_order.h"
#include "core/paging/paging_state.h"

namespace farheap {

class Evictor final : TransferOwner {
 public:
  static constexpr std::size_t kBuffers = 4;
  static constexpr std::size_t kMaxBufferPages = TakeOrder::kMaxPages;
  static constexpr std::size_t kFrames = kBuffers * kMaxBufferPages;

  explicit Evictor(PagingState& state);
  Evictor(const Evictor&) = delete;
  virtual ~Evictor() { CHECK(!is_writing()); }

  // How much of each buffer to use.
  void set_buffer_pages(std::size_t pages) { buffer_pages_ = pages; }
  // A refusal often lasts only a moment, so the pages that are cold now get a few more tries.
  void insist_on_cold_pages();

  // False while eviction is unsafe or the store has no room, so that waiting for it would be in vain.
  bool is_possible();
  // False while the helper has an order, or every buffer waits for the store.
  bool can_order() const {
    return !is_taking() && state_.memory.is_ready() && (any_in(Stage::kFilling) || any_in(Stage::kIdle));
  }
  // Gives the helper an order for up to `max_pages`. False if there was no victim.
  bool evict(std::uint64_t max_pages);
  void on_taken(const TakeReport& report);

  // Lets the buffer that is filling go before it is full.
  void close_buffer();
  // Writes closed buffers for which there are slots, and puts back what could not be written. True if it did.
  bool send();
  // Puts back every leaving page, without waiting for any write. False if some must be tried again.
  bool put_all_back();
  // Gives up the memory of idle buffers.
  void trim();

  // Makes a leaving page resident again. False if the mappings are changing.
  bool put_back(Page page);
  // Lets go of a leaving page whose contents are no longer wanted.
  void abandon(const PageEntry& entry) { page_in(entry.frame()) = kNoPage; }
  // Follows a leaving page to its new address.
  void relabel(const PageEntry& entry, Page page) { page_in(entry.frame()) = page; }

  bool is_taking() const { return order_.run_count > 0; }
  bool is_writing() const { return any_in(Stage::kWriting); }
  bool has_unsent() const { return any_in(Stage::kClosed) || any_in(Stage::kReturning); }
  // The frames that have memory behind them.
  std::uint64_t touched_frames() const;

 private:
  static constexpr Page kNoPage = UINT64_MAX;

  enum class Stage : std::uint8_t { kIdle, kFilling, kClosed, kWriting, kReturning };

  struct EvictionBuffer : Transfer {
    Stage stage = Stage::kIdle;
    std::uint32_t first_frame = 0;
    std::uint32_t used = 0;
    std::uint32_t touched = 0;
    std::array<Page, kMaxBufferPages> holders;  // By frame: the page that still depends on it.
    std::array<PageIo, kMaxBufferPages> ios;
  };

  bool any_in(Stage stage) const;
  EvictionBuffer& filling();
  Page& page_in(FrameId frame);
  std::byte* address_of(std::uint32_t frame) const { return &state_.evict_frames[frame * kPageBytes]; }

  PageRange next_victims(std::uint64_t max_pages);
  void add_run(PageRange run);
  void order_or_keep(PageRange victims);
  void follow(Page page, Taken outcome, Fingerprint fingerprint);
  // False if the buffer must go on waiting for slots.
  bool try_write(EvictionBuffer& buffer);
  void on_finished(Transfer& transfer) override;
  bool put_back(EvictionBuffer& buffer);
  void give_up_for_a_while();

  PagingState& state_;
  std::array<EvictionBuffer, kBuffers> buffers_;
  TakeOrder order_;
  std::size_t buffer_pages_ = kMaxBufferPages;
  std::uint64_t pages_since_retry_ = 0;
  std::uint64_t cold_retries_ = 0;
  Instant next_attempt_{};
};

}  // namespace farheap

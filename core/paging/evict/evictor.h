// Takes pages out. They gather in a tray, a little at a time; zero and unchanged ones are soon dropped,
// and the rest leave as one write when the tray is full. Until that is acknowledged the tray holds the
// page, so a fault on it is answered from there. For the pager's thread.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "core/paging/paging_state.h"

namespace farheap {

class Evictor {
 public:
  static constexpr std::size_t kTrayPages = 256;
  static constexpr std::size_t kMaxTrays = 4;
  static constexpr std::size_t kFrameBytes = kMaxTrays * kTrayPages * kPageBytes;

  explicit Evictor(PagingState& state);

  // How much of each tray to use.
  void set_tray_pages(std::size_t pages) { tray_pages_ = pages; }

  // False while every tray waits for the store.
  bool has_tray() const { return open_ != nullptr || !idle_.empty(); }
  // False while eviction is unsafe or the store has no room, so that waiting for it would be in vain.
  bool is_possible(Instant now);
  bool awaits_slots() const { return !unsent_.empty(); }

  // Takes out up to `max_pages` pages, in at most `max_runs` runs. Returns what it tried.
  Haul evict(std::uint64_t max_pages, std::uint64_t max_runs);

  // Lets the open tray go before it is full.
  void close_tray();
  // Looks at what has been taken out, and sends the closed trays if there are slots for them.
  void send(Instant now);
  // Sends the open tray as it is, and puts back the pages of those that would have to wait.
  void flush(Instant now);
  void on_written(Transfer& transfer, Instant now);

  // Lets go of a leaving page whose contents are no longer wanted.
  void abandon(const PageEntry& entry) {
    trays_[entry.stamp / kTrayPages].owners[entry.stamp % kTrayPages] = kNoPage;
  }
  // Follows a leaving page to its new address.
  void relabel(const PageEntry& entry, Page page) {
    trays_[entry.stamp / kTrayPages].owners[entry.stamp % kTrayPages] = page;
  }
  // Makes a leaving page resident again.
  void rescue(Page page, PageEntry& entry);

  // The frames that trays hold.
  std::uint64_t buffer_pages() const { return buffer_pages_; }
  bool is_writing() const { return idle_.size() + (open_ != nullptr ? 1 : 0) < kMaxTrays; }
  bool is_idle() const { return idle_.size() == kMaxTrays; }

 private:
  static constexpr Page kNoPage = UINT64_MAX;

  struct EvictionBuffer : Transfer {
    std::byte* frame(std::size_t position) const { return frames + position * kPageBytes; }

    std::byte* frames = nullptr;
    std::uint32_t first_stamp = 0;       // A leaving page's stamp is this plus its position.
    std::size_t examined = 0;            // The positions before this have been.
    std::vector<Page> owners;            // By position: the page that still depends on the frame.
    std::vector<PageIo> ios;             // The write.
    std::vector<std::size_t> positions;  // Of each page of the write.
  };

  PageRange next_victims(std::uint64_t max_pages);
  void take_or_keep(PageRange victims);
  void take(PageRange run);
  // Decides what becomes of the pages that have come into the tray since the last time.
  void examine(EvictionBuffer& tray);
  bool needs_write(PageEntry& entry, const std::byte* frame);
  void become_empty(PageEntry& entry);
  // False if the tray must go on waiting for slots.
  bool try_send(EvictionBuffer& tray, Instant now);
  void put_back(EvictionBuffer& tray, std::size_t position);
  void recycle(EvictionBuffer& tray);
  void give_up_for_a_while(Instant now);

  PagingState& state_;
  std::array<EvictionBuffer, kMaxTrays> trays_;
  std::vector<EvictionBuffer*> idle_;
  std::vector<EvictionBuffer*> unsent_;
  EvictionBuffer* open_ = nullptr;
  std::size_t tray_pages_ = kTrayPages;
  std::uint64_t buffer_pages_ = 0;
  std::uint64_t pages_since_retry_ = 0;
  Instant next_attempt_{};
};

}  // namespace farheap

// Takes pages out without UFFDIO_MOVE, and loses no write that the kernel or a device makes to one meanwhile.
//
// Such a writer holds a reference to the frame, and marks it dirty as it lets go. Reclaim tests both at once
// before it frees a page that was given MADV_FREE. So each page is made lazily free, copied, and offered to
// reclaim: if it goes, nobody held it and nothing has written to it since before the copy.
#pragma once

#include "preload/helper/state.h"

namespace farheap::helper {

// Dirties a page without changing it. It fails, rather than waits, if the page is absent or protected.
bool write_to(Page page);

// For one order.
class Copier {
 public:
  struct Result {
    std::size_t pages = 0;  // Dealt with. None if the order must end here.
    std::uint64_t out = 0;  // A bit for each that is now absent, and in its frame.
  };

  // Whether the helper has the descriptors and the system calls for it.
  static bool is_possible(State& state);

  explicit Copier(State& state) : state_(state) {}
  Copier(const Copier&) = delete;
  ~Copier();

  // Deals with the first few of `pages`, which have consecutive frames.
  Result take(PageRange pages, std::byte* frames);

 private:
  enum class Presence : std::uint8_t { kAbsent, kShared, kOwn };
  using Presences = std::array<Presence, kHoldingPages>;

  Presences look_at(PageRange pages);
  Presence keep_those_like_first(PageRange& pages);
  bool guard_against_agents_end();
  long protect(PageRange& pages);
  void insist_on_protection(Page page, bool on);
  bool has_pinned_memory();
  long hold(PageRange pages);
  void let_go(std::byte* frames, std::size_t bytes);
  void announce_and_advise(PageRange pages, int advice);
  Result take_protected(PageRange pages, Presence presence, std::byte* frames);
  Result reclaim(PageRange pages, std::byte* frames);
  bool keep(Page page, std::byte* frame);
  Result drop(PageRange pages, std::byte* frames);

  State& state_;
  SharedBlock& block_ = state_.block();
  bool is_guarded_ = false;
};

}  // namespace farheap::helper

// Takes pages out without UFFDIO_MOVE, and loses no write that the kernel or a device makes to one meanwhile.
//
// Such a writer holds a reference to the frame, and marks it dirty as it lets go. Reclaim tests both at once
// before it frees a page that was given MADV_FREE. So each page is made lazily free, copied, and offered to
// reclaim: if it goes, nobody held it and nothing has written to it since before the copy.
#pragma once

#include "preload/helper/span.h"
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

  // Deals with the first few of its pages, which have consecutive frames.
  Result take(Span span, std::byte* frames);

 private:
  // A bit for each page of a span's extent.
  struct Presence {
    std::uint64_t present = 0;
    std::uint64_t shared = 0;  // With a relative, since a fork.
  };

  Presence look_at(Span span);
  bool guard_against_agents_end();
  long begin(Span& span, bool protects);
  void insist_on_protection(Page page, bool on);
  bool has_pinned_memory();
  long hold(Span span);
  void let_go(std::byte* frames, std::size_t bytes);
  void announce_and_advise(PageRange pages, int advice);
  Result take_protected(Span span, bool was_shared, std::byte* frames);
  Result reclaim(Span span, std::byte* frames);
  bool keep(Page page, std::byte* frame);
  Result drop(Span span, std::byte* frames);

  State& state_;
  SharedBlock& block_ = state_.block();
  bool is_guarded_ = false;
};

}  // namespace farheap::helper

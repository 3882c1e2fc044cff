// By which route a process's pages may be taken out now. For the pager's thread.
#pragma once

#include <cstdint>
#include <string>

#include "core/settings/settings.h"
#include "transport/os/descriptor.h"

namespace farheap {

// Whether those who have pinned a process's memory mark it dirty when they let go, as copying needs.
enum class Pins : std::uint8_t { kNone, kHarmless, kDoubtful };

// Its functions take the process's directory in /proc.
class RouteWatch {
 public:
  void begin(EvictionRoute wanted, bool offers_move);
  void inherit(const RouteWatch& parent);
  void set_abilities(bool can_copy, bool can_protect_pinned) {
    can_copy_ = can_copy;
    can_protect_pinned_ = can_protect_pinned;
  }
  bool can_protect_pinned() const { return can_protect_pinned_; }
  void note_huge_pages();
  void expect_pins() { next_look_at_pins_ = {}; }

  // As last decided. Once it is false it stays so, since a read may outlast its mount.
  bool moves() const { return moves_; }
  // Looks again if something has been mounted, or the last look is old.
  bool moves_now(int process_directory);
  // It looks as often as costs little.
  Pins pins(int process_directory);
  // A line for the user, if no page can be taken out.
  std::string obstacle(int process_directory);

 private:
  bool offers_move_ = false;
  bool is_forced_ = false;
  bool moves_ = false;
  bool can_copy_ = false;
  bool can_protect_pinned_ = false;
  bool has_huge_pages_ = false;
  Descriptor mounts_;
  Instant next_look_at_host_{};
  Pins pins_ = Pins::kNone;
  Instant next_look_at_pins_{};
};

}  // namespace farheap

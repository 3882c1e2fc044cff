// What the files behind runtime.h share. A transaction guards all of it but the atomics.
#pragma once

#include "preload/attach/runtime.h"
#include "preload/helper/helper.h"

namespace farheap::runtime {

enum class Phase : std::uint8_t {
  kDormant,
  kAttached,
  kUnable,  // It could not attach, or had to detach. It warns when it maps more than its limit.
  kExcluded,
};

struct ProcessState {
  std::atomic<Phase> phase{Phase::kDormant};  // Its stores release the rest.
  Lock lock;
  const Configuration* configuration = nullptr;
  int id = 0;
  bool has_helper = false;
  Sandbox sandbox;
  // What may be mapped before the next look. Other libraries' constructors run before ours, and past the
  // first amount the settings cannot wait for it.
  std::atomic<std::int64_t> leeway_bytes{16 * kMiB};
  helper::Directions directions{};
  std::array<char, 400> untold_failure{};

  Page area() const { return directions.introduction.profile.area; }
  SharedBlock& block() const { return helper::block_in(area()); }
};
extern constinit ProcessState state;

// Null, or why not.
const char* start_helper(Hello::Purpose purpose, const Ticket& ticket);
// Replaces one that has left. False if that cannot be done.
bool restart_helper();
// Goes on unpaged.
void give_up(const char* reason);
// Attaches if it is time to.
void look(const Transaction& transaction);

}  // namespace farheap::runtime

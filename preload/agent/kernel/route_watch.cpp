#include "preload/agent/kernel/route_watch.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <memory>
#include <string_view>

#include "preload/agent/kernel/process_view.h"
#include "transport/host/eviction_route.h"
#include "transport/host/memory_limit.h"
#include "transport/host/proc_files.h"
#include "transport/os/clock.h"

namespace farheap {
namespace {

// Looking may take one part in so many of the pager's time.
constexpr int kRestPerLook = 50;
constexpr Duration kLongestRest = std::chrono::seconds{1};

constexpr std::array<std::string_view, 4> kPinningDevices = {"/dev/infiniband/", "/dev/vfio/", "/dev/nvidia",
                                                             "/dev/kfd"};

Pins look_at_pins(int process_directory, bool is_new_kernel) {
  const Descriptor task = open_live_task(process_directory);
  const bool has_pins =
      proc_field(read_proc_file("status", task.get()).value_or(""), "VmPin:").value_or(0) > 0;
  // Newer kernels leave out of VmPin what io_uring pins for a process that may lock any amount. The job's
  // processes have or had the agent's capabilities.
  if (!has_pins && !(is_new_kernel && may_lock_any_amount())) return Pins::kNone;
  const std::unique_ptr<DIR, int (*)(DIR*)> descriptors{
      fdopendir(openat(task.get(), "fd", O_DIRECTORY | O_CLOEXEC)), closedir};
  Pins pins = Pins::kDoubtful;
  while (const dirent* entry = descriptors ? readdir(descriptors.get()) : nullptr) {
    std::array<char, 64> buffer{};
    if (readlinkat(dirfd(descriptors.get()), entry->d_name, buffer.data(), buffer.size() - 1) < 0) continue;
    const std::string_view target = buffer.data();
    if (target == "anon_inode:[io_uring]") return Pins::kDoubtful;
    if (std::ranges::any_of(kPinningDevices,
                            [&](std::string_view device) { return target.starts_with(device); }))
      pins = Pins::kHarmless;
  }
  return has_pins ? pins : Pins::kNone;
}

}  // namespace

void RouteWatch::begin(EvictionRoute wanted, bool offers_move) {
  offers_move_ = offers_move;
  is_forced_ = wanted == EvictionRoute::kMove;
  moves_ = offers_move && wanted != EvictionRoute::kWriteProtect;
}

void RouteWatch::inherit(const RouteWatch& parent) {
  offers_move_ = parent.offers_move_;
  is_forced_ = parent.is_forced_;
  moves_ = parent.moves_;
  has_huge_pages_ = parent.has_huge_pages_;
}

void RouteWatch::note_huge_pages() {
  has_huge_pages_ = true;
  next_look_at_host_ = {};
}

bool RouteWatch::moves_now(int process_directory) {
  if (!moves_ || is_forced_) return moves_;
  const Instant now = monotonic_now();
  pollfd change{.fd = mounts_.get(), .events = POLLPRI};
  if (now < next_look_at_host_ && poll(&change, 1, 0) == 0) return true;
  next_look_at_host_ = now + kLongestRest;
  // Opened anew, since the process may have entered another namespace.
  mounts_.reset(openat(open_live_task(process_directory).get(), "mounts", O_RDONLY | O_CLOEXEC));
  RouteFacts facts = read_route_facts(true, reread_proc_file(mounts_.get()).value_or(""));
  facts.has_huge_pages |= has_huge_pages_;
  return moves_ = reason_against_move(facts).empty();
}

Pins RouteWatch::pins(int process_directory) {
  if (const Instant start = monotonic_now(); start >= next_look_at_pins_) {
    pins_ = look_at_pins(process_directory, offers_move_);
    const Instant end = monotonic_now();
    next_look_at_pins_ = end + std::min(kRestPerLook * (end - start), kLongestRest);
  }
  return pins_;
}

std::string RouteWatch::obstacle(int process_directory) {
  if (moves_ || (can_copy_ && pins(process_directory) != Pins::kDoubtful)) return {};
  return std::string{can_copy_ ? "eviction stops while the program may have buffers registered with io_uring"
                               : "no page can be evicted without vmsplice and /proc/self/pagemap"} +
         ", so it may pass its limit; `farheap doctor` says why pages cannot be moved instead";
}

}  // namespace farheap

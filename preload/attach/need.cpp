#include "preload/attach/need.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <charconv>

#include "core/base/random.h"
#include "preload/base/raw.h"
#include "transport/host/proc_files.h"

namespace farheap::need {
namespace {

// A job's budget can be shared out only among processes that the agent serves.
constexpr std::uint64_t kDormantBytesInJob = 12 * kMiB;
constexpr std::uint64_t kLeastClaimBytes = 256 * kKiB;
// Smaller processes leave it to their claim, and spare themselves a look at the cap.
constexpr std::uint64_t kLeastBytesToLook = 4 * kMiB;
constexpr int kMaxLockCalls = 1024;
constexpr unsigned kPageBitsForEachCap = 36;

constinit std::uint64_t claimed_bytes = 0;

// A job that fits its cap twice over stays dormant, although it maps somewhat more than it touches.
std::uint64_t dormant_share_of(const MemoryCap& cap) { return cap.bytes() / 8 * 5; }

// Locks `pages` in all, wherever there is room among the `room` offsets from `base`.
bool lock_pages(long file, std::int64_t base, std::int64_t room, std::int64_t pages) {
  const auto start = static_cast<std::int64_t>(Random(raw::process_id() + claimed_bytes).below(room));
  std::int64_t longest = pages;
  for (std::int64_t passed = 0, calls = 0; pages > 0; ++calls) {
    if (passed >= room || calls == kMaxLockCalls) return false;
    const std::int64_t at = (start + passed) % room;
    const std::int64_t length = std::min({longest, pages, room - at, room - passed});
    struct flock lock{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = base + at, .l_len = length};
    longest = pages;
    const long result = raw::call(SYS_fcntl, file, F_OFD_SETLK, &lock);
    if (result == 0) {
      pages -= length;
      passed += length;
    } else if (result != -EAGAIN) {
      return true;
    } else if (raw::call(SYS_fcntl, file, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK) {
      if (lock.l_start > base + at) longest = lock.l_start - base - at;
      if (lock.l_start <= base + at) passed += lock.l_len == 0 ? room : lock.l_start + lock.l_len - base - at;
    }
  }
  return true;
}

// False if the others have claimed too much. Where no claim can be made, the process judges by itself.
bool claim(const MemoryCap& cap, std::uint64_t bytes) {
  const long file = raw::call(SYS_openat, AT_FDCWD, "/dev/zero", O_RDWR | O_CLOEXEC);
  if (file < 0) return true;
  const auto base = static_cast<std::int64_t>(cap.identity() % (1U << 26) << kPageBitsForEachCap);
  const bool granted =
      lock_pages(file, base, static_cast<std::int64_t>(dormant_share_of(cap) / kPageBytes + 1),
                 static_cast<std::int64_t>(bytes / kPageBytes));
  const long holder = granted ? raw::call(SYS_mmap, 0, kPageBytes, PROT_NONE, MAP_PRIVATE, file, 0) : -ENOMEM;
  if (!raw::failed(holder)) raw::advise(PageRange::covering(holder, kPageBytes), MADV_DONTFORK);
  raw::call(SYS_close, file);
  return granted;
}

}  // namespace

std::uint64_t mapped_bytes() {
  enum : std::uint8_t { kResident = 1, kShared = 2, kData = 5 };
  std::array<char, 160> buffer;
  std::string_view text = read_start_of("/proc/thread-self/statm", buffer);
  std::array<std::uint64_t, kData + 1> pages{};
  for (std::uint64_t& field : pages) {
    std::from_chars(text.data(), text.data() + text.size(), field);
    text.remove_prefix(text.find(' ') + 1);
  }
  // What was filled and then made read-only no longer counts as data.
  return std::max(pages[kData], pages[kResident] - pages[kShared]) * kPageBytes;
}

std::uint64_t leeway(const Configuration& configuration, std::uint64_t mapped_bytes) {
  const Settings& settings = configuration.settings;
  const MemoryCap& cap = configuration.cap;
  const std::uint64_t most =
      std::min({dormant_share_of(cap), settings.has_local ? settings.local_bytes / 2 : UINT64_MAX,
                settings.job_local_bytes != 0 ? kDormantBytesInJob : UINT64_MAX});
  if (mapped_bytes >= most) return 0;
  if (mapped_bytes >= claimed_bytes) {
    // On a whole host, small processes are too small to matter.
    const std::uint64_t least = cap.is_host() ? cap.bytes() / 256 : 0;
    const std::uint64_t wanted =
        std::max(least, std::min(most, round_up(mapped_bytes + mapped_bytes / 16 + 1, kLeastClaimBytes)));
    if (wanted > least && mapped_bytes >= kLeastBytesToLook) {
      const std::optional<CapReading> reading = cap.read();
      if (reading && reading->used_bytes + wanted - claimed_bytes > cap.bytes() / 8 * 7) return 0;
    }
    if (wanted > least && !claim(cap, wanted - claimed_bytes)) return 0;
    claimed_bytes = wanted;
  }
  return std::min(most, claimed_bytes) - mapped_bytes;
}

void resume_in_child() { claimed_bytes = 0; }

}  // namespace farheap::need

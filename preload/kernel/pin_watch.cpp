#include "preload/kernel/pin_watch.h"

#include <dirent.h>
#include <fcntl.h>

#include <array>
#include <charconv>
#include <string_view>

#include "preload/guest/raw.h"
#include "transport/host/proc_files.h"
#include "transport/os/clock.h"
#include "transport/os/descriptor.h"

namespace farheap {
namespace {

// Looking may take one part in so many of the pager's time.
constexpr int kRestPerLook = 20;

constexpr std::array<std::string_view, 4> kPinningDevices = {"/dev/infiniband/", "/dev/vfio/", "/dev/nvidia",
                                                             "/dev/kfd"};

bool is_direct(int proc, const std::string& info_path) {
  constexpr std::string_view kFlags = "flags:\t";
  const std::string info = read_proc_file(info_path, proc).value_or("");
  const std::size_t at = info.find(kFlags);
  unsigned flags = 0;
  if (at != std::string::npos)
    std::from_chars(&info[at + kFlags.size()], info.data() + info.size(), flags, 8);
  return (flags & O_DIRECT) != 0;
}

const char* hazard_of(int proc, const std::string& task, const char* number) {
  std::array<char, 64> buffer;
  const std::string link = task + "/fd/" + number;
  const long length = raw::call(SYS_readlinkat, proc, link.c_str(), buffer.data(), buffer.size());
  const std::string_view target{buffer.data(), static_cast<std::size_t>(std::max(length, 0L))};
  if (target == "anon_inode:[io_uring]") return "an io_uring";
  for (const std::string_view device : kPinningDevices) {
    if (target.starts_with(device)) return "a device that pins memory";
  }
  if (target.starts_with('/') && is_direct(proc, task + "/fdinfo/" + number)) return "an O_DIRECT descriptor";
  return nullptr;
}

}  // namespace

const char* PinWatch::hazard() {
  const std::uint64_t announced = announcements_.load(std::memory_order_seq_cst);
  const Instant start = monotonic_now();
  if (announced != announcements_seen_ || start >= next_look_) {
    announcements_seen_ = announced;
    hazard_ = look();
    const Instant end = monotonic_now();
    next_look_ = end + kRestPerLook * std::min<Duration>(end - start, std::chrono::milliseconds{50});
  }
  return hazard_;
}

// Without /proc, what was announced once may still be there.
const char* PinWatch::hazard_unseen() const {
  return announcements_seen_ > 0 ? "an O_DIRECT descriptor or an io_uring" : nullptr;
}

const char* PinWatch::look() const {
  const auto pinned_bytes_of = [this](const std::string& task) {
    return proc_field(read_proc_file(task + "/status", proc_).value_or(""), "VmPin:");
  };
  std::string task = "self";
  std::optional<std::uint64_t> pinned = pinned_bytes_of(task);
  if (!pinned) pinned = pinned_bytes_of(task = "self/task/" + std::to_string(live_thread_));
  if (!pinned) return hazard_unseen();
  if (*pinned > 0 && !we_pin_) return "pinned memory";
  return look_at_descriptors(task);
}

const char* PinWatch::look_at_descriptors(const std::string& task) const {
  const std::string path = task + "/fd";
  const Descriptor directory{
      static_cast<int>(raw::call(SYS_openat, proc_, path.c_str(), O_DIRECTORY | O_CLOEXEC))};
  if (!directory.valid()) return hazard_unseen();
  alignas(dirent64) std::array<char, 4096> entries;
  for (long bytes = 0;
       (bytes = raw::call(SYS_getdents64, directory.get(), entries.data(), entries.size())) > 0;) {
    for (long at = 0; at < bytes;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&entries[at]);
      at += entry->d_reclen;
      if (entry->d_name[0] == '.') continue;
      if (const char* found = hazard_of(proc_, task, entry->d_name)) return found;
    }
  }
  return nullptr;
}

}  // namespace farheap

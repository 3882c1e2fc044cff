#include "preload/agent/kernel/pin_watch.h"

#include <dirent.h>
#include <fcntl.h>

#include <array>
#include <charconv>
#include <string_view>

#include "preload/agent/kernel/process_view.h"
#include "transport/host/proc_files.h"
#include "transport/host/raw_call.h"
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

const char* hazard_of(int task, const std::string& number) {
  std::array<char, 64> buffer;
  const std::string link = "fd/" + number;
  const long length = raw::call(SYS_readlinkat, task, link.c_str(), buffer.data(), buffer.size());
  const std::string_view target{buffer.data(), static_cast<std::size_t>(std::max(length, 0L))};
  if (target == "anon_inode:[io_uring]") return PinWatch::kRing;
  for (const std::string_view device : kPinningDevices) {
    if (target.starts_with(device)) return "a device that pins memory";
  }
  if (target.starts_with('/') && is_direct(task, "fdinfo/" + number)) return "an O_DIRECT descriptor";
  return nullptr;
}

}  // namespace

const char* PinWatch::hazard(int process_directory, std::uint64_t announced) {
  const Instant start = monotonic_now();
  if (announced != announced_ || start >= next_look_) {
    announced_ = announced;
    hazard_ = look(process_directory);
    const Instant end = monotonic_now();
    next_look_ = end + kRestPerLook * std::min<Duration>(end - start, std::chrono::milliseconds{50});
  }
  return hazard_;
}

const char* PinWatch::look(int process_directory) const {
  const Descriptor task = open_live_task(process_directory);
  if (proc_field(read_proc_file("status", task.get()).value_or(""), "VmPin:").value_or(0) > 0)
    return "pinned memory";
  const Descriptor directory{openat(task.get(), "fd", O_DIRECTORY | O_CLOEXEC)};
  // If we may not look, what was announced once may still be there.
  if (!directory.valid()) return announced_ > 0 ? "an O_DIRECT descriptor or an io_uring" : nullptr;
  const char* ring = nullptr;
  alignas(dirent64) std::array<char, 4096> entries;
  for (long bytes = 0;
       (bytes = raw::call(SYS_getdents64, directory.get(), entries.data(), entries.size())) > 0;) {
    for (long at = 0; at < bytes;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&entries[at]);
      at += entry->d_reclen;
      if (entry->d_name[0] == '.') continue;
      const char* const found = hazard_of(task.get(), entry->d_name);
      if (found == kRing) ring = found;
      if (found != nullptr && found != kRing) return found;
    }
  }
  return ring;
}

}  // namespace farheap

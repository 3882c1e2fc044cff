#include "preload/agent/kernel/process_view.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <memory>

#include "core/settings/text.h"
#include "transport/host/proc_files.h"
#include "transport/host/raw_call.h"
#include "transport/os/system_error.h"

namespace farheap {
namespace {

constexpr std::uint64_t kPresentOrSwapped = std::uint64_t{3} << 62;

// PAGEMAP_SCAN, which is newer than Debian 12's headers.
struct PagemapScan {
  static constexpr std::uint64_t kZeroPage = 1 << 5;
  static constexpr std::uint64_t kHuge = 1 << 6;

  std::uint64_t size = sizeof(PagemapScan);
  std::uint64_t flags = 0;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  std::uint64_t walked_to = 0;
  std::array<std::uint64_t, 3>* regions = nullptr;
  std::uint64_t max_regions = 1;
  std::uint64_t max_pages = 1;
  std::uint64_t inverted = 0;
  std::uint64_t all_of = 0;
  std::uint64_t any_of = 0;
  std::uint64_t reported = 0;
};

Descriptor open_in(int directory, const std::string& name, int flags = O_RDONLY) {
  return Descriptor{openat(directory, name.c_str(), flags | O_CLOEXEC)};
}

Descriptor open_directory_of(pid_t pid) { return open_in(AT_FDCWD, "/proc/" + std::to_string(pid), O_PATH); }

std::string read_in(const Descriptor& directory, const char* name) {
  return read_proc_file(name, directory.get()).value_or("");
}

Traits traits_in(std::string_view flags) {
  constexpr std::array<std::pair<std::string_view, Traits>, 5> kFlags{{{" lo", trait::kLocked},
                                                                       {" wf", trait::kWipeOnFork},
                                                                       {" dc", trait::kDontFork},
                                                                       {" sr", trait::kSequential},
                                                                       {" rr", trait::kRandom}}};
  Traits traits = 0;
  for (const auto& [flag, meaning] : kFlags)
    traits |= flags.find(flag) != std::string_view::npos ? meaning : 0;
  return traits;
}

std::vector<Vma> parse_vmas(std::string_view text) {
  std::vector<Vma> vmas;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (const std::optional<MapsLine> mapping = parse_maps_line(line)) {
      const std::string_view name = mapping->name;
      const bool is_plain =
          name.empty() || name == "[heap]" || name == "[stack]" || name.starts_with("[anon:");
      vmas.push_back(
          {.pages = {mapping->begin >> kPageShift, mapping->end >> kPageShift},
           .is_private_anonymous = mapping->permissions[3] == 'p' && !mapping->has_file && is_plain,
           .is_writable = mapping->permissions[1] == 'w',
           .is_executable = mapping->permissions[2] == 'x',
           .is_accessible = !mapping->permissions.starts_with("---"),
           .is_main_stack = name == "[stack]"});
    } else if (!vmas.empty() && line.starts_with("VmFlags:")) {
      vmas.back().traits = traits_in(line);
      const auto has = [line](std::string_view flag) { return line.find(flag) != std::string_view::npos; };
      vmas.back().wants_huge_pages = has(" hg");
      vmas.back().is_filled_by_lock =
          has(" lo") && !has(" lf") && !has(" ??");  // Older kernels do not name "lf".
    } else if (!vmas.empty() && (line.starts_with("Rss:") || line.starts_with("Swap:"))) {
      const std::uint64_t bytes = proc_field(line, line.substr(0, line.find(':') + 1)).value_or(0);
      vmas.back().resident_pages = vmas.back().resident_pages.value_or(0) + bytes / kPageBytes;
    }
  }
  return vmas;
}

// A process has an id in each pid namespace from that of /proc inwards.
pid_t innermost_id_in(std::string_view status) {
  const std::size_t line = status.find("\nNSpid:");
  if (line == std::string_view::npos) return static_cast<pid_t>(proc_field(status, "Pid:").value_or(0));
  status = status.substr(0, status.find('\n', line + 1));
  return static_cast<pid_t>(parse_number(status.substr(status.rfind('\t') + 1)).value_or(0));
}

// Where its first stack began. Zero if it has no memory, or that is not ours to know.
std::string stack_start_in(const std::string& stat) {
  constexpr std::size_t kFieldAfterName = 25;
  const std::vector<std::string_view> fields = split(std::string_view{stat}.substr(stat.rfind(')') + 1), ' ');
  return std::string{fields.size() > kFieldAfterName ? fields[kFieldAfterName] : "0"};
}

}  // namespace

Page end_of_private_anonymous(std::span<const Vma> vmas, PageRange range) {
  Page end = range.begin;
  for (auto vma = std::ranges::upper_bound(vmas, end, {}, [](const Vma& each) { return each.pages.end; });
       end < range.end && vma != vmas.end() && vma->pages.contains(end) && vma->is_private_anonymous; ++vma)
    end = vma->pages.end;
  return std::min(end, range.end);
}

std::string path_of(int descriptor) {
  std::array<char, 64> path{};
  return readlink(format_text("/proc/self/fd/%d", descriptor).c_str(), path.data(), path.size() - 1) > 0
             ? path.data()
             : "";
}

Descriptor open_live_task(int process_directory) {
  const std::unique_ptr<DIR, int (*)(DIR*)> tasks{fdopendir(open_in(process_directory, "task").release()),
                                                  closedir};
  while (const dirent* entry = tasks ? readdir(tasks.get()) : nullptr) {
    if (entry->d_name[0] == '.') continue;
    Descriptor task = open_in(dirfd(tasks.get()), entry->d_name, O_PATH);
    if (!read_in(task, "statm").starts_with("0 ")) return task;
  }
  return {};
}

bool give_up_physical_addresses() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  raw::call(SYS_capget, &header, sets.data());
  if ((sets[0].effective & CAP_TO_MASK(CAP_SYS_ADMIN)) == 0) return true;
  sets[0].effective &= ~CAP_TO_MASK(CAP_SYS_ADMIN);
  // A filter may kill for the call.
  return raw::call(SYS_prctl, PR_GET_SECCOMP) == 0 && raw::call(SYS_capset, &header, sets.data()) == 0;
}

Result<ProcessView> ProcessView::open(const ucred& helper, pid_t program_id) {
  ProcessView view;
  view.helper_ = helper.pid;
  view.helper_directory_ = open_directory_of(helper.pid);
  const auto parent = [&] { return static_cast<pid_t>(proc_field(view.read_status(), "PPid:").value_or(0)); };
  view.pid_ = parent();
  view.pidfd_.reset(static_cast<int>(raw::call(SYS_pidfd_open, view.pid_, 0)));
  view.directory_ = open_directory_of(view.pid_);
  if (!view.pidfd_.valid() || !view.directory_.valid()) return system_failure("look at the process in /proc");
  // An orphan has a parent that it has nothing to do with, and a dead parent's number may be another's by
  // now.
  const std::string status = read_in(view.directory_, "status");
  if (innermost_id_in(status) != program_id || parent() != view.pid_)
    return Status{Error::kDenied, "it has ended"};
  if (helper.uid != geteuid() && status.find(format_text("\t%u\t", helper.uid)) == std::string::npos)
    return Status{Error::kDenied, "its helper is another user's"};
  view.maps_ = open_in(view.helper_directory_.get(), "maps");
  view.smaps_ = open_in(view.helper_directory_.get(), "smaps");
  view.pagemap_ = open_in(view.helper_directory_.get(), "pagemap");
  return view;
}

void ProcessView::take_from_helper(Descriptor maps, Descriptor smaps) {
  // A read of any other file might never end.
  const auto is = [](const Descriptor& file, std::string_view name) {
    struct statfs system{};
    return path_of(file.get()).ends_with(name) && fstatfs(file.get(), &system) == 0 &&
           system.f_type == PROC_SUPER_MAGIC;
  };
  if (!maps_.valid() && is(maps, "/maps")) maps_ = std::move(maps);
  if (!smaps_.valid() && is(smaps, "/smaps")) smaps_ = std::move(smaps);
}

std::vector<Vma> ProcessView::read_vmas() const {
  return parse_vmas(reread_proc_file(maps_.get()).value_or(""));
}

std::vector<Vma> ProcessView::read_vmas_in_full() const {
  return parse_vmas(reread_proc_file(smaps_.get()).value_or(""));
}

void ProcessView::for_each_present(PageRange range, const std::function<void(PageRange)>& visit,
                                   std::uint64_t most) const {
  std::array<std::uint64_t, 2048> entries;
  for (std::uint64_t seen = 0; !range.empty() && seen < most;) {
    const ssize_t bytes =
        pread(pagemap_.get(), entries.data(), std::min(range.size(), entries.size()) * sizeof entries[0],
              static_cast<off_t>(range.begin * sizeof entries[0]));
    if (bytes <= 0) return;
    const std::size_t count = bytes / sizeof entries[0];
    for (std::size_t begin = 0, end = 0; begin < count; begin = end + 1) {
      for (end = begin; end < count && (entries[end] & kPresentOrSwapped) != 0;) ++end;
      if (end > begin) visit({range.begin + begin, range.begin + end});
      seen += end - begin;
    }
    range.begin += count;
  }
}

bool ProcessView::has_huge_page(PageRange range) const {
  std::array<std::uint64_t, 3> found{};
  PagemapScan scan{.begin = range.address(),
                   .end = range.address() + range.bytes(),
                   .regions = &found,
                   .inverted = PagemapScan::kZeroPage,
                   .all_of = PagemapScan::kHuge | PagemapScan::kZeroPage};
  return raw::call(SYS_ioctl, pagemap_.get(), _IOWR('f', 16, PagemapScan), &scan) > 0;
}

std::string ProcessView::read_status() const { return read_in(helper_directory_, "status"); }

std::uint64_t ProcessView::helper_cpu_ns() const {
  clockid_t clock{};
  timespec used{};
  if (clock_getcpuclockid(helper_, &clock) != 0 || clock_gettime(clock, &used) != 0) return 0;
  return (std::chrono::seconds{used.tv_sec} + Duration{used.tv_nsec}).count();
}

Descriptor ProcessView::open_file(const char* name) const { return open_in(helper_directory_.get(), name); }

bool ProcessView::has_left_helper() const {
  const std::string own = stack_start_in(read_in(directory_, "stat"));
  const std::string helpers = stack_start_in(read_in(helper_directory_, "stat"));
  return own != "0" && helpers != "0" && own != helpers;
}

}  // namespace farheap

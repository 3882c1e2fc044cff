#include "preload/agent/kernel/core_file.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "core/settings/text.h"
#include "transport/host/proc_files.h"

namespace farheap {
namespace {

constexpr std::size_t kMaxSegments = 1 << 22;
constexpr int kOpenFlags = O_CLOEXEC | O_NOCTTY | O_NOFOLLOW | O_NONBLOCK;

template <typename Record>
bool read_at(int file, std::uint64_t offset, Record* records, std::size_t count = 1) {
  return pread(file, records, count * sizeof(Record), static_cast<off_t>(offset)) ==
         static_cast<ssize_t>(count * sizeof(Record));
}

std::string escaped(std::string_view text) {
  std::string pattern;
  for (const char letter : text)
    pattern.append(std::strchr("*?[\\", letter) != nullptr ? "\\" : "") += letter;
  return pattern;
}

}  // namespace

std::string core_glob(std::string_view core_pattern, const CoreSite& site) {
  if (core_pattern.starts_with('|') || core_pattern.starts_with('@')) return {};
  std::string glob = core_pattern.starts_with('/') ? escaped(site.root == "/" ? "" : site.root)
                                                   : escaped(site.directory) + "/";
  for (std::size_t at = 0; (at = core_pattern.find('%')) != std::string_view::npos;) {
    glob += escaped(core_pattern.substr(0, at)) + "*";
    core_pattern.remove_prefix(std::min(at + 2, core_pattern.size()));
  }
  return glob + escaped(core_pattern) + "*";  // The kernel may add the process's id.
}

std::vector<CoreFile::Segment> CoreFile::read_segments(int file) {
  struct stat status{};
  Elf64_Ehdr header{};
  if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode) || !read_at(file, 0, &header) ||
      std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_type != ET_CORE)
    return {};
  Elf64_Shdr first_section{.sh_info = header.e_phnum};
  if (header.e_phnum == PN_XNUM) read_at(file, header.e_shoff, &first_section);
  std::vector<Elf64_Phdr> headers(std::min<std::size_t>(first_section.sh_info, kMaxSegments));
  if (!read_at(file, header.e_phoff, headers.data(), headers.size())) return {};
  std::vector<Segment> segments;
  const auto size =
      static_cast<std::uint64_t>(status.st_size);  // Less than the headers say, under `ulimit -c`.
  for (const Elf64_Phdr& load : headers) {
    if (load.p_type != PT_LOAD || load.p_offset >= size || load.p_filesz == 0) continue;
    const Page first = load.p_vaddr >> kPageShift;
    segments.push_back(
        {{first, first + std::min(load.p_filesz, size - load.p_offset) / kPageBytes}, load.p_offset});
  }
  std::ranges::sort(segments, {}, [](const Segment& segment) { return segment.pages.begin; });
  return segments;
}

std::unique_ptr<CoreFile> CoreFile::find(const CoreSite& site, Page marked, const Ticket& mark) {
  const std::string pattern = read_proc_file("/proc/sys/kernel/core_pattern").value_or("core");
  for (std::string& path : paths_like(core_glob(trim(pattern), site))) {
    Descriptor file{open(path.c_str(), O_RDONLY | kOpenFlags)};
    std::vector<Segment> segments = read_segments(file.get());
    const auto has_mark = [&](const Segment& segment) {
      Ticket found{};
      return segment.pages.contains(marked) && read_at(file.get(), segment.offset_of(marked), &found) &&
             found == mark;
    };
    if (std::ranges::none_of(segments, has_mark)) continue;
    file.reset(open(format_text("/proc/self/fd/%d", file.get()).c_str(), O_RDWR | O_CLOEXEC));
    if (file.valid())
      return std::unique_ptr<CoreFile>{new CoreFile{std::move(path), std::move(file), std::move(segments)}};
  }
  return nullptr;
}

CoreFile::CoreFile(std::string path, Descriptor file, std::vector<Segment> segments)
    : path_(std::move(path)), file_(std::move(file)), segments_(std::move(segments)) {
  fcntl(file_.get(), F_SETLEASE, F_WRLCK);  // The agent blocks the signal that tells of those who wait.
  write_at(0, "\0\0\0", SELFMAG);
}

CoreFile::~CoreFile() { write_at(0, ELFMAG, SELFMAG); }

void CoreFile::write_at(off_t offset, const void* bytes, std::size_t size) {
  const ssize_t written = pwrite(file_.get(), bytes, size, offset);
  if (written != static_cast<ssize_t>(size) && error_ == 0) error_ = written < 0 ? errno : ENOSPC;
}

void CoreFile::write(PageRange pages, const std::byte* frames) {
  auto segment =
      std::ranges::upper_bound(segments_, pages.begin, {}, [](const Segment& one) { return one.pages.end; });
  for (; segment != segments_.end() && segment->pages.begin < pages.end; ++segment) {
    const PageRange part = pages.clipped_to(segment->pages);
    if (!part.empty())
      write_at(segment->offset_of(part.begin), frames + (part.begin - pages.begin) * kPageBytes,
               part.bytes());
  }
}

void CoreFile::fill_holes(const PageTable& table, int memory) {
  std::array<std::byte, kPageBytes> frame;
  off_t hole = 0;
  for (const Segment& segment : segments_) {
    table.for_each(segment.pages, [&](Page page, const PageEntry& /*entry*/) {
      const off_t offset = segment.offset_of(page);
      if (hole >= 0 && hole < offset) hole = lseek(file_.get(), offset, SEEK_HOLE);
      if (hole == offset && read_at(memory, page << kPageShift, &frame))
        write_at(offset, frame.data(), frame.size());
    });
  }
}

}  // namespace farheap

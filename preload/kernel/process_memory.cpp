#include "preload/kernel/process_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "core/base/log.h"
#include "preload/guest/raw.h"
#include "preload/kernel/presence.h"
#include "transport/os/system_error.h"

namespace farheap {
namespace {

constexpr int kMaxAttempts = 4;
constexpr int kMaxWaitsForMemory = 1000;
constexpr timespec kWaitForMemory{.tv_sec = 0, .tv_nsec = 10'000'000};

// Never written, so it is the kernel's one zero page many times over.
constexpr std::size_t kZeroPages = 64;
alignas(kPageBytes) constinit std::array<std::byte, kZeroPages * kPageBytes> zeros{};

PageRange first_of(PageRange pages, std::uint64_t count) {
  return pages.clipped_to({pages.begin, pages.begin + count});
}

bool uses_rdma(const Settings& settings) {
  return std::ranges::find(settings.remote, Scheme::kRdma, &NodeUrl::scheme) != settings.remote.end();
}

}  // namespace

Status ProcessMemory::check_route(const Userfaultfd& faults, EvictionRoute route) {
  if (route == EvictionRoute::kMove && !faults.can_move()) {
    return {Error::kUnsupported, "FARHEAP_EVICTION=move needs Linux 6.8 or later; unset it"};
  }
  if (!faults.can_protect()) {
    return {Error::kUnsupported, "this kernel's userfaultfd cannot write-protect; use Linux 6.1 or later"};
  }
  return {};
}

ProcessMemory::ProcessMemory(Userfaultfd faults, int proc, std::span<std::byte> trays,
                             const Settings& settings)
    : faults_(std::move(faults)),
      pins_(proc, uses_rdma(settings)),
      trays_(trays),
      memory_file_(static_cast<int>(raw::call(SYS_openat, proc, "thread-self/mem", O_RDONLY | O_CLOEXEC))),
      moves_(faults_.can_move() && settings.eviction != EvictionRoute::kWriteProtect &&
             faults_.watch_as_destination(pages_of(trays.data(), trays.size())) == 0) {}

void ProcessMemory::forget_descriptors() {
  faults_.forget();
  memory_file_.release();
}

void ProcessMemory::install(PageRange pages, const std::byte* frames) {
  std::uint64_t longest = frames != nullptr ? pages.size() : kZeroPages;
  int waits = 0;
  for (PageRange left = pages; !left.empty();) {
    const PageRange part = first_of(left, longest);
    const std::byte* source =
        frames != nullptr ? frames + (left.begin - pages.begin) * kPageBytes : zeros.data();
    const auto [done, error] = faults_.copy(part, source, waking_);
    left.begin += done;
    if (error == 0 || error == EAGAIN) continue;
    if (error == ESRCH) return;  // The process is ending.
    if (error == ENOENT && part.size() > 1) {
      longest = part.size() / 2;  // It spans two mappings.
    } else if (error == ENOENT || error == EEXIST) {
      if (waking_) wake(left.begin);
      ++left.begin;
    } else if (error == ENOMEM && ++waits < kMaxWaitsForMemory) {
      raw::call(SYS_nanosleep, &kWaitForMemory, nullptr);
    } else {
      fatal("cannot put a page in place at %#lx: %s", left.address(), describe_errno(error));
    }
  }
}

void ProcessMemory::take(PageRange pages, std::byte* frames, std::span<Taken> outcomes) {
  for (std::size_t done = 0; done < pages.size();) {
    const Step step = take_some({pages.begin + done, pages.end}, frames + done * kPageBytes);
    std::ranges::fill(outcomes.subspan(done, step.pages), step.outcome);
    done += step.pages;
  }
}

ProcessMemory::Step ProcessMemory::take_some(PageRange pages, std::byte* frames) {
  // Memory that was unmapped behind our back may be somebody else's by now, and would never come back.
  while (!faults_.is_watched(pages)) {
    if (pages.size() == 1) return {.outcome = Taken::kHole};
    pages = first_of(pages, pages.size() / 2);
  }
  return moves_ ? move_some(pages, frames) : copy_some(pages, frames);
}

ProcessMemory::Step ProcessMemory::move_some(PageRange pages, std::byte* frames) {
  bool unshared = false;
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    const auto [moved, error] = faults_.move(pages, frames);
    if (error == 0) return {.pages = moved, .outcome = Taken::kOut};
    if (error == ENOENT) return {.outcome = Taken::kHole};
    if (error == EINVAL) return copy_some(pages, frames);
    if (error == EEXIST) {
      // Either the kernel moved more than it reported, or mlockall has filled the tray.
      if (!is_present(pages.begin)) return {.outcome = Taken::kOut};
      vacate({frames, pages.bytes()});
    } else if (error == EBUSY) {
      if (std::exchange(unshared, true)) break;
      // A page that fork has shared cannot move until it is written to.
      raw::advise(present_prefix(pages), MADV_POPULATE_WRITE);
    }
  }
  return {};
}

ProcessMemory::Step ProcessMemory::copy_some(PageRange pages, std::byte* frames) {
  if (is_locked(pages) || faults_.set_write_protection(pages, true) != 0) return {.pages = pages.size()};

  // From here no new pin for writing can be made, so a look at the old ones is conclusive.
  const bool safe = pins_.hazard() == nullptr;
  PageRange out = first_of(pages, safe ? read_pages(pages, frames) : 0);
  if (!out.empty() && raw::advise(out, MADV_DONTNEED) != 0) {
    // Somebody has just locked a part. Whatever went is put back.
    install(out, frames);
    out.end = out.begin;
  }
  if (out != pages) faults_.set_write_protection({out.end, pages.end}, false);
  if (!out.empty()) return {.pages = out.size(), .outcome = Taken::kOut};
  return {.pages = safe ? 1 : pages.size()};
}

// Neither way can fault, whatever the program does to the protection meanwhile.
std::uint64_t ProcessMemory::read_pages(PageRange pages, std::byte* frames) const {
  const iovec to{frames, pages.bytes()};
  const iovec from{reinterpret_cast<void*>(pages.address()), present_prefix(pages).bytes()};
  long bytes = raw::call(SYS_process_vm_readv, raw::thread_id(), &to, 1, &from, 1, 0);
  // This one is slower, but also reads PROT_NONE pages.
  if (bytes <= 0) bytes = raw::call(SYS_pread64, memory_file_.get(), frames, pages.bytes(), pages.address());
  return bytes > 0 ? bytes / kPageBytes : 0;
}

void ProcessMemory::vacate(std::span<std::byte> frames) {
  const PageRange pages = pages_of(frames.data(), frames.size());
  if (raw::advise(pages, MADV_DONTNEED) == 0) return;
  raw::call(SYS_munlock, trays_.data(), trays_.size());  // The program has called mlockall.
  raw::advise(pages, MADV_DONTNEED);
}

bool ProcessMemory::can_take() {
  const char* hazard = moves_ ? nullptr : pins_.hazard();
  if (hazard != nullptr && !std::exchange(warned_of_pins_, true)) {
    log_line(
        "eviction stops while the program has %s, so it may pass its limit; on Linux 6.8 or later, with "
        "FARHEAP_EVICTION unset, it need not",
        hazard);
  }
  return hazard == nullptr;
}

}  // namespace farheap

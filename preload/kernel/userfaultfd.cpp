#include "preload/kernel/userfaultfd.h"

#include <linux/userfaultfd.h>
#include <sys/ioctl.h>

#include <array>

#include "preload/guest/raw.h"
#include "transport/host/userfaultfd_access.h"
#include "transport/os/system_error.h"

namespace farheap {
namespace {

// From Linux 6.8, which is newer than Debian 12's headers.
struct MoveRequest {
  std::uint64_t to;
  std::uint64_t from;
  std::uint64_t bytes;
  std::uint64_t mode;
  std::int64_t moved;
};
constexpr unsigned long kMoveIoctl = _IOWR(UFFDIO, 0x05, MoveRequest);
constexpr std::uint64_t kMoveFeature = std::uint64_t{1} << 16;
constexpr std::uint64_t kMoveWithoutWaking = 1;

uffdio_range range_of(PageRange pages) { return {.start = pages.address(), .len = pages.bytes()}; }

Userfaultfd::Progress progress_of(int error, std::int64_t bytes) {
  if (bytes > 0) return {.pages = static_cast<std::uint64_t>(bytes) / kPageBytes};
  return {.error = error};
}

}  // namespace

Userfaultfd::Userfaultfd(Descriptor descriptor, std::uint64_t features)
    : descriptor_(std::move(descriptor)),
      can_move_((features & kMoveFeature) != 0),
      can_protect_((features & UFFD_FEATURE_PAGEFAULT_FLAG_WP) != 0) {}

Result<Userfaultfd> Userfaultfd::open(int device) {
  const Result<int> opened = open_userfaultfd(device);
  if (!opened.ok()) return opened.status();
  Descriptor descriptor{*opened};
  // The answer lists all that the kernel offers. Neither MOVE nor write protection has to be asked for.
  uffdio_api api{.api = UFFD_API, .features = UFFD_FEATURE_THREAD_ID};
  if (::ioctl(descriptor.get(), UFFDIO_API, &api) != 0) return system_failure("set up a userfaultfd");
  return Userfaultfd{std::move(descriptor), api.features};
}

int Userfaultfd::control(unsigned long request, void* argument) const {
  return static_cast<int>(-raw::call(SYS_ioctl, descriptor_.get(), request, argument));
}

int Userfaultfd::watch(PageRange pages) const {
  uffdio_register request{
      .range = range_of(pages),
      .mode = UFFDIO_REGISTER_MODE_MISSING | (can_protect_ ? UFFDIO_REGISTER_MODE_WP : 0)};
  return control(UFFDIO_REGISTER, &request);
}

int Userfaultfd::watch_as_destination(PageRange pages) const {
  // Not for absent pages: we read and write these ourselves.
  uffdio_register request{.range = range_of(pages), .mode = UFFDIO_REGISTER_MODE_WP};
  return control(UFFDIO_REGISTER, &request);
}

int Userfaultfd::set_write_protection(PageRange pages, bool on) const {
  uffdio_writeprotect request{.range = range_of(pages), .mode = on ? UFFDIO_WRITEPROTECT_MODE_WP : 0};
  return control(UFFDIO_WRITEPROTECT, &request);
}

Userfaultfd::Progress Userfaultfd::copy(PageRange to, const std::byte* from, bool wake) const {
  uffdio_copy request{.dst = to.address(),
                      .src = reinterpret_cast<std::uintptr_t>(from),
                      .len = to.bytes(),
                      .mode = wake ? 0 : UFFDIO_COPY_MODE_DONTWAKE};
  const int error = control(UFFDIO_COPY, &request);
  return progress_of(error, request.copy);
}

Userfaultfd::Progress Userfaultfd::move(PageRange from, std::byte* to) const {
  MoveRequest request{.to = reinterpret_cast<std::uintptr_t>(to),
                      .from = from.address(),
                      .bytes = from.bytes(),
                      .mode = kMoveWithoutWaking};
  const int error = control(kMoveIoctl, &request);
  return progress_of(error, request.moved);
}

bool Userfaultfd::is_watched(PageRange pages) const {
  // The kernel checks the whole range, and then stops at the first page that is present.
  uffdio_zeropage request{.range = range_of(pages)};
  return control(UFFDIO_ZEROPAGE, &request) != ENOENT;
}

void Userfaultfd::wake(PageRange pages) const {
  uffdio_range range = range_of(pages);
  control(UFFDIO_WAKE, &range);
}

std::span<Fault> Userfaultfd::read(std::span<Fault, kMaxFaultsPerRead> faults) const {
  std::array<uffd_msg, kMaxFaultsPerRead> messages;
  const long bytes = raw::call(SYS_read, descriptor_.get(), messages.data(), sizeof messages);
  const std::size_t count = bytes > 0 ? bytes / sizeof(uffd_msg) : 0;
  for (std::size_t i = 0; i < count; ++i) {
    const auto& fault = messages[i].arg.pagefault;
    faults[i] = {.page = fault.address >> kPageShift, .thread = static_cast<pid_t>(fault.feat.ptid)};
  }
  return faults.first(count);
}

}  // namespace farheap

#include "transport/host/userfaultfd_access.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "core/base/units.h"
#include "transport/host/proc_files.h"
#include "transport/host/processor.h"

namespace farheap {
namespace {

constexpr int kFlags = O_CLOEXEC | O_NONBLOCK;

int by_system_call(int flags) { return static_cast<int>(syscall(SYS_userfaultfd, flags)); }
int by_device(int device_descriptor) { return ioctl(device_descriptor, USERFAULTFD_IOC_NEW, kFlags); }

// Every user may have this weaker kind, so only a filter or a kernel without userfaultfd refuses it.
bool system_call_is_reachable() {
  const int descriptor = by_system_call(kFlags | UFFD_USER_MODE_ONLY);
  if (descriptor >= 0) close(descriptor);
  return descriptor >= 0;
}

std::string cause_and_fix(int call_error, int device_error) {
  if (call_error != EPERM && call_error != EACCES && call_error != ENOSYS) {
    return format_text("%s; raise the limit on open files (ulimit -n) or free some memory",
                       strerrordesc_np(call_error));
  }
  if (device_error == EACCES) {
    return format_text(
        "this user may not open %s; an administrator can allow it with: setfacl -m u:%u:rw %s (or, for "
        "everyone: sysctl vm.unprivileged_userfaultfd=1)",
        kUserfaultfdDevice, geteuid(), kUserfaultfdDevice);
  }
  const std::string device = format_text("%s: %s", kUserfaultfdDevice, strerrordesc_np(device_error));
  if (system_call_is_reachable()) {
    return "the system call needs a privilege, and " + device +
           "; an administrator can run: sysctl vm.unprivileged_userfaultfd=1 (or start the container with "
           "--device /dev/userfaultfd)";
  }
  if (proc_field(read_proc_file("/proc/self/status").value_or(""), "Seccomp:").value_or(0) != 0) {
    return "a seccomp filter blocks the system call, and " + device +
           "; start the container with --device /dev/userfaultfd, or allow userfaultfd in its profile";
  }
  return format_text(
      "this kernel does not offer it; an administrator must boot Linux %s or later, built with "
      "CONFIG_USERFAULTFD=y",
      processor::kOldestLinux);
}

}  // namespace

bool has_supported_page_size() { return getauxval(AT_PAGESZ) == kPageBytes; }

Result<int> open_userfaultfd(int device_descriptor) {
  if (!has_supported_page_size()) {
    return Status{Error::kUnsupported,
                  format_text("this kernel has pages of %luK, and farheap needs 4K; boot one with those",
                              getauxval(AT_PAGESZ) / kKiB)};
  }
  if (device_descriptor >= 0) {
    if (const int descriptor = by_device(device_descriptor); descriptor >= 0) return descriptor;
  }
  if (const int descriptor = by_system_call(kFlags); descriptor >= 0) return descriptor;
  const int call_error = errno;

  const int device = open(kUserfaultfdDevice, O_RDWR | O_CLOEXEC);
  const int descriptor = device < 0 ? -1 : by_device(device);
  const int device_error = errno;
  if (device >= 0) close(device);
  if (descriptor >= 0) return descriptor;
  return Status{Error::kSystem, "cannot use userfaultfd: " + cause_and_fix(call_error, device_error)};
}

}  // namespace farheap

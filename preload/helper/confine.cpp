// The program can write to the helper's stack. So that this is no way out of the program's own sandbox, the
// helper keeps only calls that reach no further than this address space and its own descriptors.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <initializer_list>

#include "preload/helper/state.h"
#include "preload/protocol/uffd.h"

namespace farheap::helper {
namespace {

class Filter {
 public:
  Filter() {
    load(offsetof(seccomp_data, arch));
    add(BPF_JMP | BPF_JEQ, processor::kAuditArchitecture, 1);
    refuse();
    load(offsetof(seccomp_data, nr));
  }

  void allow(long call) {
    add(BPF_JMP | BPF_JEQ, call, 0, 1);
    add(BPF_RET, SECCOMP_RET_ALLOW);
  }

  void allow(long call, unsigned argument, std::initializer_list<unsigned long> values) {
    add(BPF_JMP | BPF_JEQ, call, 0, 2 * values.size() + 2);
    load_argument(argument);
    for (const unsigned long value : values) allow(static_cast<long>(value));
    refuse();
  }

  void allow_only_with(long call, unsigned long first, long second) {
    add(BPF_JMP | BPF_JEQ, call, 0, 6);
    load_argument(0);
    add(BPF_JMP | BPF_JEQ, first, 0, 3);
    load_argument(1);
    allow(second);
    refuse();
  }

  void install() {
    refuse();
    const sock_fprog program{size_, code_.data()};
    raw::call(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    raw::call(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
  }

 private:
  void add(unsigned code, unsigned long value, std::size_t if_true = 0, std::size_t if_false = 0) {
    code_[size_++] = {static_cast<std::uint16_t>(code), static_cast<std::uint8_t>(if_true),
                      static_cast<std::uint8_t>(if_false), static_cast<std::uint32_t>(value)};
  }
  void load(std::size_t offset) { add(BPF_LD | BPF_W | BPF_ABS, offset); }
  void load_argument(unsigned index) { load(offsetof(seccomp_data, args) + index * sizeof(std::uint64_t)); }
  void refuse() { add(BPF_RET, SECCOMP_RET_ERRNO | EPERM); }

  std::array<sock_filter, 96> code_;
  unsigned short size_ = 0;
};

}  // namespace

void confine(State& state) {
  Filter filter;
  filter.allow(SYS_ioctl, 1,
               {uffd::kMove, UFFDIO_WRITEPROTECT, UFFDIO_REGISTER, UFFDIO_UNREGISTER, UFFDIO_WAKE});
  filter.allow(SYS_madvise, 2,
               {MADV_DONTNEED, MADV_FREE, MADV_PAGEOUT, MADV_DONTFORK, MADV_DOFORK, MADV_NOHUGEPAGE});
  for (const long call :
       {raw::kPoll, SYS_recvfrom, SYS_sendto, SYS_futex, SYS_sched_yield, SYS_pread64, SYS_vmsplice,
        SYS_msync, SYS_munlock, SYS_read, SYS_write, SYS_restart_syscall, SYS_exit_group}) {
    filter.allow(call);
  }
  filter.allow(SYS_mprotect, 2, {PROT_NONE});
  filter.allow_only_with(SYS_prctl, PR_SET_DUMPABLE, 0);
  filter.allow(SYS_fcntl, 1, {F_SETFL});
  filter.allow(SYS_pidfd_getfd, 1, {2});
  filter.allow(SYS_pidfd_send_signal, 0, {static_cast<unsigned long>(state.program)});
  filter.install();
}

}  // namespace farheap::helper

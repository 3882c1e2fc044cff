#include "preload/attach/sandbox.h"

#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>
#include <bit>

#include "preload/protocol/uffd.h"

namespace farheap {
namespace {

// A system call, with those of its arguments that filters tend to look at.
struct Need {
  int number = 0;
  std::array<std::uint64_t, 3> arguments{};
};

constexpr auto kWrappers = std::to_array<Need>({
    {SYS_rt_sigprocmask},
    {SYS_getpid},
    {SYS_wait4},
    {SYS_futex, {0, FUTEX_WAIT}},
    {SYS_futex, {0, FUTEX_WAIT_PRIVATE}},
    {SYS_madvise, {0, 0, MADV_DONTFORK}},
    {SYS_madvise, {0, 0, MADV_NOHUGEPAGE}},
});

constexpr auto kHelper = std::to_array<Need>({
    {SYS_clone, {CLONE_VM | CLONE_FILES | CLONE_SETTLS | CLONE_CHILD_CLEARTID}},
    {SYS_socket, {AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC}},
    {SYS_ioctl, {0, UFFDIO_API}},
    {SYS_ioctl, {0, UFFDIO_WRITEPROTECT}},
    {SYS_ioctl, {0, uffd::kMove}},
    {SYS_prctl, {PR_SET_NAME}},
    {SYS_mmap, {0, 0, PROT_NONE}},
    {SYS_mprotect, {0, 0, PROT_READ | PROT_WRITE}},
    {SYS_mremap},
    {SYS_close_range},
    {SYS_getppid},
    {SYS_pidfd_open},
    {SYS_connect},
    {SYS_sendmsg},
    {SYS_recvmsg},
    {SYS_sendto},
    {SYS_recvfrom},
    {raw::kPoll},
    {SYS_waitid},
    {SYS_exit},
    {SYS_exit_group},
});

// The helper does without these, but must not be killed for trying.
constexpr auto kHelperMayTry = std::to_array<Need>({
    {SYS_userfaultfd},
    {SYS_io_uring_setup},
    {SYS_io_setup},
    {SYS_setpgid},
    {SYS_chdir},
    {SYS_prlimit64},
    {SYS_setsockopt},
    {SYS_openat},
    {SYS_fcntl},
    {SYS_munlock},
    {SYS_msync},
    {SYS_pread64},
    {SYS_vmsplice},
    {SYS_read},
    {SYS_madvise, {0, 0, MADV_FREE}},
    {SYS_madvise, {0, 0, MADV_PAGEOUT}},
    {SYS_sched_yield},
    {SYS_close},
    {raw::kAccess},
});

// Runs the filter. Whatever libseccomp and hand-written ones do not use counts as a kill.
std::uint32_t action_for(std::span<const sock_filter> code, const Need& need) {
  const seccomp_data data{.nr = need.number,
                          .arch = processor::kAuditArchitecture,
                          .args = {need.arguments[0], need.arguments[1], need.arguments[2]}};
  const auto words = std::bit_cast<std::array<std::uint32_t, sizeof data / 4>>(data);
  std::array<std::uint32_t, BPF_MEMWORDS> memory{};
  std::uint32_t value = 0;
  for (std::size_t at = 0; at < code.size(); ++at) {
    const auto [operation, if_true, if_false, constant] = code[at];
    switch (operation) {
      case BPF_LD | BPF_W | BPF_ABS: value = words[constant / 4 % words.size()]; break;
      case BPF_LD | BPF_MEM: value = memory[constant % memory.size()]; break;
      case BPF_ST: memory[constant % memory.size()] = value; break;
      case BPF_ALU | BPF_AND: value &= constant; break;
      case BPF_JMP | BPF_JA: at += constant; break;
      case BPF_JMP | BPF_JEQ: at += value == constant ? if_true : if_false; break;
      case BPF_JMP | BPF_JGT: at += value > constant ? if_true : if_false; break;
      case BPF_JMP | BPF_JGE: at += value >= constant ? if_true : if_false; break;
      case BPF_JMP | BPF_JSET: at += (value & constant) != 0 ? if_true : if_false; break;
      case BPF_RET: return constant & SECCOMP_RET_ACTION_FULL;
      default: return SECCOMP_RET_KILL_PROCESS;
    }
  }
  return SECCOMP_RET_KILL_PROCESS;
}

}  // namespace

Sandbox judge_filter(std::span<const sock_filter> code) {
  const auto allows = [code](const Need& need) {
    const std::uint32_t action = action_for(code, need);
    return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG;
  };
  const auto spares = [&](const Need& need) {
    return allows(need) || action_for(code, need) == SECCOMP_RET_ERRNO;
  };
  const bool allows_anchor = (allows({SYS_io_uring_setup}) && allows({SYS_io_uring_register})) ||
                             (allows({SYS_io_setup}) && allows({SYS_io_submit}));
  return {.allows_wrappers = std::ranges::all_of(kWrappers, allows),
          .allows_helper = allows_anchor && std::ranges::all_of(kHelper, allows) &&
                           std::ranges::all_of(kHelperMayTry, spares),
          .allows_messages = spares({SYS_write, {2}})};
}

}  // namespace farheap

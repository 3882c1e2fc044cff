#include "preload/helper/helper.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <new>

#include "preload/helper/state.h"

namespace farheap::helper {
namespace {

// The area lies this far below the library, whose random address it thus shares. A program may unmap a range
// and count on its still being free, so the kernel must not choose.
constexpr std::uintptr_t kAreaDistance = std::uintptr_t{16} << 40;

State& state_in(Page area) { return *reinterpret_cast<State*>((area + area::kHelperState) << kPageShift); }

// Leaves the program's descriptors, process group and directory, and none of them is held any longer.
bool stand_apart(State& state) {
  if (!state.did("get descriptors of its own", raw::call(SYS_close_range, 0, ~0U, CLOSE_RANGE_UNSHARE)))
    return false;
  raw::call(SYS_setpgid, 0, 0);
  raw::call(SYS_prctl, PR_SET_NAME, kHelperName);
  raw::call(SYS_chdir, "/");
  rlimit files{};
  raw::call(SYS_prlimit64, 0, RLIMIT_NOFILE, nullptr, &files);
  files.rlim_cur = files.rlim_max;
  raw::call(SYS_prlimit64, 0, RLIMIT_NOFILE, &files, nullptr);
  state.inherited_filter = raw::call(SYS_prctl, PR_GET_SECCOMP) != 0;
  state.program = static_cast<int>(raw::call(SYS_pidfd_open, state.program_id, 0));
  return state.did("watch the program", state.program) && raw::call(SYS_getppid) == state.program_id;
}

// It outlasts the program until the agent says so, which may need the memory for a core.
void serve(State& state) {
  SharedBlock& block = state.block();
  for (char byte = 0;;) {
    const bool program_runs = await(state, state.socket, -1);
    if (pollfd agent{.fd = state.socket, .events = POLLIN}; !program_runs) raw::poll(&agent, 1, -1);
    const long received = raw::call(SYS_recvfrom, state.socket, &byte, 1, MSG_DONTWAIT, nullptr, nullptr);
    if (received == -EAGAIN) continue;
    const std::uint32_t posted = block.orders_posted.load(std::memory_order_acquire);
    const bool has_order = posted != block.orders_done.load(std::memory_order_relaxed);
    if (has_order && block.order.kind == Order::Kind::kQuit) return;
    if (received <= 0 || block.must_end.load(std::memory_order_relaxed) != 0) return end_all(state);
    if (!has_order) continue;
    carry_out(state);
    block.orders_done.store(posted, std::memory_order_release);
    raw::call(SYS_sendto, state.socket, &byte, 1, MSG_NOSIGNAL | MSG_DONTWAIT, nullptr, 0);
  }
}

// Its status is always zero, since a reaper may take it for one of the job's own.
int run(void* argument) {
  State& state = *static_cast<State*>(argument);
  if (!stand_apart(state) || !join(state)) return 0;
  state.stage.store(State::kServing, std::memory_order_release);  // To the acquire in start().
  futex_wake_all(state.stage);
  // A filter that we cannot see may kill for starting a thread, or kill one thread and leave the others
  // waiting.
  if (!state.inherited_filter) state.workers.start(state, state.block().helpers_workers);
  confine(state);
  serve(state);
  return static_cast<int>(raw::call(SYS_exit_group, 0));
}

}  // namespace

Page map_area() {
  const std::uintptr_t library = round_down(reinterpret_cast<std::uintptr_t>(&map_area), kPageBytes);
  // It begins small, since after mlockall a new mapping counts against `ulimit -l`.
  const long seed = raw::call(SYS_mmap, library > 2 * kAreaDistance ? library - kAreaDistance : 0, kPageBytes,
                              PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (raw::failed(seed)) return 0;
  raw::call(SYS_munlock, seed, kPageBytes);
  const long start = raw::call(SYS_mremap, seed, kPageBytes, area::kPages * kPageBytes, MREMAP_MAYMOVE);
  if (raw::failed(start)) return raw::call(SYS_munmap, seed, kPageBytes), 0;
  const Page first = static_cast<Page>(start) >> kPageShift;
  raw::advise({first, first + area::kPages}, MADV_DONTDUMP);
  raw::advise({first, first + area::kStatistics}, MADV_NOHUGEPAGE);
  const auto open = [](PageRange pages) {
    return raw::call(SYS_mprotect, pages.address(), pages.bytes(), PROT_READ | PROT_WRITE) == 0;
  };
  bool is_open = open({first + area::kStack, first + area::kStaging});
  for (std::size_t part = 0; part < Order::kMaxParts; ++part) is_open &= open(area::staging_in(first, part));
  return is_open ? first : 0;
}

const Failure* start(Directions& directions) {
  const Page area = directions.introduction.profile.area;
  State& state =
      *new (&state_in(area)) State{.stage = State::kStarting, .directions = &directions, .area = area};
  state.program_id = directions.introduction.hello.program_id = raw::process_id();
  int is_subreaper = 0;
  raw::call(SYS_prctl, PR_GET_CHILD_SUBREAPER, &is_subreaper);
  state.program_adopts_orphans = is_subreaper != 0 || state.program_id == 1;
  state.failure = {.step = "run its helper", .error = EPERM};
  // With no exit signal, `wait` never sees it.
  const long id =
      processor::clone_task(CLONE_VM | CLONE_FILES | CLONE_SETTLS | CLONE_CHILD_CLEARTID,
                            state.address_of(area::kStack + area::kStackPages), run, &state, &state.stage);
  if (raw::failed(id)) {
    state.did("start its helper", id);
    return &state.failure;
  }
  state.id = static_cast<int>(id);
  // Each step of the helper's has a deadline. Its end by a filter's signal may not clear the word.
  for (siginfo_t ended{};
       state.stage.load(std::memory_order_acquire) == State::kStarting && ended.si_pid == 0;) {
    futex_wait(state.stage, State::kStarting, std::chrono::milliseconds{100});
    if (state.stage.load(std::memory_order_relaxed) == State::kStarting)
      raw::call(SYS_waitid, P_PID, id, &ended, WEXITED | WNOHANG | WNOWAIT | __WCLONE, nullptr);
  }
  if (state.stage.load(std::memory_order_acquire) == State::kServing) return nullptr;
  reap(area);
  return &state.failure;
}

void reap(Page area) { raw::call(SYS_wait4, state_in(area).id, nullptr, __WCLONE, nullptr); }

}  // namespace farheap::helper

// The helper's first steps: it finds the job's agent or starts one, and hands it a userfaultfd.
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>
#include <utility>

#include "preload/helper/anchor.h"
#include "preload/helper/copier.h"
#include "preload/helper/state.h"
#include "preload/protocol/uffd.h"
#include "transport/host/userfaultfd_access.h"

namespace farheap::helper {
namespace {

// An agent may be ending as we call, or another process may be starting one.
constexpr int kMaxAttempts = 200;
constexpr timespec kRetryPause{.tv_sec = 0, .tv_nsec = 5'000'000};
constexpr timeval kPatience{.tv_sec = 60, .tv_usec = 0};
constexpr int kFaultsFlags = O_CLOEXEC | O_NONBLOCK;

struct Launch {
  State& state;
  long listener = -1;
  long error = 0;
};

long open_socket() { return raw::call(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0); }

int become_agent(void* argument) {
  Launch& launch = *static_cast<Launch*>(argument);
  const Directions& directions = *launch.state.directions;
  if (launch.listener != kAgentListener) raw::call(SYS_dup3, launch.listener, kAgentListener, 0);
  raw::call(SYS_fcntl, kAgentListener, F_SETFD, 0);
  // An orphan would come back to a program that adopts them, so there the agent stays the helper's child.
  const std::array<const char*, 3> words{kAgentName,
                                         launch.state.program_adopts_orphans ? nullptr : "--orphan"};
  launch.error = raw::call(SYS_execve, directions.agent_path, words.data(), directions.agent_environment);
  return 0;
}

// Whoever gets the name starts the agent. True also if another has it.
bool start_agent(State& state) {
  const AgentAddress& address = state.directions->address;
  Launch launch{state, open_socket()};
  if (!state.did("open a socket", launch.listener)) return false;
  if (raw::call(SYS_bind, launch.listener, &address.name, address.length) == 0) {
    raw::call(SYS_listen, launch.listener, SOMAXCONN);
    void* const lower_stack = state.address_of(area::kStack + area::kStackPages / 2);
    const long agent =
        processor::clone_task(CLONE_VM | CLONE_VFORK | SIGCHLD, lower_stack, become_agent, &launch, nullptr);
    if (agent < 0) launch.error = agent;
    if (agent > 0 && (launch.error != 0 || !state.program_adopts_orphans))
      raw::call(SYS_wait4, agent, nullptr, 0, nullptr);
  }
  raw::call(SYS_close, launch.listener);
  return state.did("start farheap-agent", launch.error);
}

// Names can be seen by all, so another user may have taken this one. The process then gets an agent to
// itself.
bool is_trusted(State& state) {
  ucred peer{};
  socklen_t length = sizeof peer;
  raw::call(SYS_getsockopt, state.socket, SOL_SOCKET, SO_PEERCRED, &peer, &length);
  if (peer.uid == raw::call(SYS_geteuid)) return true;
  AgentAddress& address = state.directions->address;
  raw::call(SYS_getrandom, reinterpret_cast<char*>(&address.name) + address.length - sizeof(Ticket),
            sizeof(Ticket), 0);
  return false;
}

// False with `failure.step` null if the agent refused.
bool receive_reply(State& state, OfferedDescriptors& passed) {
  Reply& reply = state.failure.reply;
  const long size = receive_packet(state.socket, &reply, sizeof reply, passed);
  if (!state.did("reach the agent", size == sizeof reply || size < 0 ? size : -ECONNRESET)) return false;
  if (reply.refusal[0] != '\0') state.failure.step = nullptr;
  return reply.refusal[0] == '\0';
}

bool ask_for_offer(State& state) {
  const Directions& directions = *state.directions;
  const bool is_new = directions.introduction.hello.purpose == Hello::Purpose::kJoin;
  if (state.socket >= 0) raw::call(SYS_close, state.socket);
  if (!state.did("open a socket", state.socket = static_cast<int>(open_socket()))) return false;
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    raw::call(SYS_setsockopt, state.socket, SOL_SOCKET, option, &kPatience, sizeof kPatience);
  const auto connect = [&] {
    return raw::call(SYS_connect, state.socket, &directions.address.name, directions.address.length);
  };
  long connected = connect();
  if (connected == -ECONNREFUSED && is_new) {
    if (!start_agent(state)) return false;
    connected = connect();
  }
  if (connected == 0 && is_new && !is_trusted(state)) connected = -ECONNREFUSED;
  OfferedDescriptors passed;
  if (!state.did("reach the agent", connected) ||
      !state.did("reach the agent", send_packet(state.socket, &directions.introduction,
                                                is_new ? sizeof(FirstHello) : sizeof(Hello))) ||
      !receive_reply(state, passed)) {
    return false;
  }
  for (std::size_t index = 0, taken = 0; index < passed.size(); ++index) {
    if ((state.failure.reply.passed >> index & 1) == 0) continue;
    if (passed[taken] < 0) return state.did("keep its descriptors", -EMFILE);
    if (state.offered[index] < 0) state.offered[index] = passed[taken];
    ++taken;
  }
  return true;
}

bool get_offer(State& state) {
  const bool is_new = state.directions->introduction.hello.purpose == Hello::Purpose::kJoin;
  for (int attempt = 1; !ask_for_offer(state); ++attempt) {
    const int error = state.failure.step != nullptr ? state.failure.error : 0;
    const bool may_pass =
        error == EINTR || (is_new && (error == ECONNREFUSED || error == ECONNRESET || error == EPIPE));
    if (!may_pass || attempt == kMaxAttempts) return false;
    raw::call(SYS_nanosleep, &kRetryPause, nullptr);
  }
  return true;
}

long open_faults(long device) {
  long faults = device < 0 ? -EPERM : raw::call(SYS_ioctl, device, USERFAULTFD_IOC_NEW, kFaultsFlags);
  if (faults < 0) faults = raw::call(SYS_userfaultfd, kFaultsFlags);
  if (device >= 0) raw::call(SYS_close, device);
  return faults;
}

bool set_up_faults(State& state, Ready& ready) {
  int& faults = state[Offered::kFaults];
  if (faults < 0) faults = static_cast<int>(open_faults(std::exchange(state[Offered::kDevice], -1)));
  if (!state.did("use userfaultfd", faults)) return false;
  // The answer lists all that the kernel offers. Neither MOVE nor write protection has to be asked for.
  uffdio_api api{.api = UFFD_API, .features = uffd::kFeatures};
  if (!state.did("use userfaultfd", raw::call(SYS_ioctl, faults, UFFDIO_API, &api))) return false;
  ready.can_move = (api.features & uffd::kMoveFeature) != 0 ? 1 : 0;
  ready.can_protect_pinned = (api.features & uffd::kProtectsPinnedFeature) != 0 ? 1 : 0;
  *state.address_of(area::kDoorbells) = *state.address_of(area::kDoorbells + 1) = std::byte{1};
  raw::advise({state.area + area::kStaging, state.area + area::kStatistics}, MADV_DONTNEED);
  return true;
}

bool map_shared(State& state, Offered file, Page offset, Page pages, int protection) {
  std::byte* const start = state.address_of(offset);
  // After mlockall, a new mapping that could be used would be filled at once.
  const long mapped =
      raw::call(SYS_mmap, start, pages * kPageBytes, PROT_NONE, MAP_SHARED | MAP_FIXED, state[file], 0);
  raw::call(SYS_munlock, start, pages * kPageBytes);
  raw::advise(pages_of(start, pages * kPageBytes), MADV_DONTDUMP);
  return state.did("map memory", mapped) &&
         state.did("map memory", raw::call(SYS_mprotect, start, pages * kPageBytes, protection));
}

int open_to_read(const char* path) {
  return static_cast<int>(raw::call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC));
}

bool send_ready(State& state, const Ready& ready, bool is_hidden) {
  const int smaps = is_hidden && state[Offered::kMaps] >= 0 ? open_to_read("/proc/self/smaps") : -1;
  const std::array passed{state[Offered::kFaults], state[Offered::kMaps], smaps};
  const long sent =
      send_packet(state.socket, &ready, sizeof ready, {passed.data(), smaps >= 0 ? passed.size() : 1});
  if (smaps >= 0) raw::call(SYS_close, smaps);
  return state.did("reach the agent", sent);
}

}  // namespace

bool join(State& state) {
  const Hello::Purpose purpose = state.directions->introduction.hello.purpose;
  for (int& descriptor : state.offered) descriptor = -1;
  if (purpose == Hello::Purpose::kJoin) {  // Without this there is no need of an agent.
    state[Offered::kFaults] = static_cast<int>(
        open_faults(raw::call(SYS_openat, AT_FDCWD, kUserfaultfdDevice, O_RDWR | O_CLOEXEC)));
    if (!state.did("use userfaultfd", state[Offered::kFaults])) return false;
  }
  if (!get_offer(state)) return false;
  const bool is_hidden = state[Offered::kMaps] < 0;
  for (const auto& [which, path] : {std::pair{Offered::kMemory, "/proc/self/mem"},
                                    {Offered::kPagemap, "/proc/self/pagemap"},
                                    {Offered::kMaps, "/proc/self/maps"}}) {
    if (state[which] < 0) state[which] = open_to_read(path);
  }
  const bool returns = purpose == Hello::Purpose::kReturn;
  Ready ready{.can_copy = Copier::is_possible(state)};
  if (!returns && !set_up_faults(state, ready)) return false;
  if (!returns &&
      !state.did("keep its userfaultfd open by either io_uring or AIO",
                 anchor_to_address_space({state[Offered::kFaults], state[Offered::kLifelineWatched]})))
    return false;
  OfferedDescriptors none;
  if (!returns &&
      !map_shared(state, Offered::kStatistics, area::kStatistics, area::kStatisticsPages, PROT_READ))
    return false;
  if (!send_ready(state, ready, is_hidden)) return false;
  raw::call(SYS_fcntl, state[Offered::kTripwire], F_SETOWN, raw::process_id());
  raw::call(SYS_fcntl, state[Offered::kTripwire], F_SETSIG, SIGKILL);
  // Last, since a fork child that fails must still have its parent's block in which to say so.
  if (!receive_reply(state, none)) return false;
  if (!returns && !map_shared(state, Offered::kBlock, area::kBlock, area::kBlockPages + area::kFramePages,
                              PROT_READ | PROT_WRITE))
    return false;
  raw::advise({state.area + area::kCoreMark, state.area + area::kFrames}, MADV_DODUMP);
  state.block().helper_id = raw::process_id();
  for (const Offered spent : {Offered::kBlock, Offered::kDevice, Offered::kLifelineWatched})
    raw::call(SYS_close, state[spent]);
  return true;
}

}  // namespace farheap::helper

// What the helper does once no fault will be served again: it ends all that could wait for one.
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <algorithm>
#include <csignal>
#include <span>
#include <string_view>

#include "preload/helper/state.h"
#include "preload/protocol/uffd.h"

namespace farheap::helper {
namespace {

constexpr Page kLowestPage = 256;
constexpr int kMillisecondsForSignal = 200;
constexpr int kGraceMilliseconds = 1000;
constexpr std::string_view kAgentIsGone =
    "farheap: this job's agent was killed, and its far pages are lost with it\n";

// The kernel refuses a range that passes the end of the address space: a power of two, or a page less.
void wake_all(int faults) {
  for (Page end = kPageLimit; end > kLowestPage; end /= 2) {
    if (uffd::wake(faults, {kLowestPage, end}) == 0 || uffd::wake(faults, {kLowestPage, end - 1}) == 0)
      return;
  }
}

// Makes every access that waits for a page fail. That also ends a thread inside a system call, and the first
// process of a container, which no signal of ours can.
bool refuse_faults(int faults) {
  uffd_msg message{};
  if (raw::call(SYS_read, faults, &message, sizeof message) != sizeof message) return false;
  const PageRange page = PageRange::single(message.arg.pagefault.address >> kPageShift);
  if (message.event != UFFD_EVENT_PAGEFAULT) return true;
  raw::call(SYS_mprotect, page.address(), kPageBytes, PROT_NONE);
  uffd::wake(faults, page);
  return true;
}

// The thread that the kernel has picked for the signal may be waiting for its event to be read. A fault that
// was refused before that thread ran would end the program by SIGSEGV instead.
void let_signal_arrive(State& state, int faults) {
  std::array<uffd_msg, 64> messages;
  for (int waited = 0; waited < kMillisecondsForSignal && await(state, -1, 1); ++waited)
    raw::call(SYS_read, faults, messages.data(), sizeof messages);
}

// As the kernel ends a process whose page it cannot read. One that handles the signal gets a moment to say
// so.
void end_program(State& state) {
  std::uint64_t is_told = state.block().must_end.load(std::memory_order_relaxed);
  if (is_told == 0)
    raw::call(SYS_pread64, state[Offered::kJobStatistics], &is_told, sizeof is_told,
              offsetof(PublishedJob, has_said_why));
  // A filter that we cannot see may kill for this call.
  const long errors =
      is_told != 0 || state.inherited_filter ? -1 : raw::call(SYS_pidfd_getfd, state.program, 2, 0);
  raw::call(SYS_pidfd_send_signal, state.program, SIGBUS, nullptr, 0);
  const int faults = state[Offered::kFaults];
  let_signal_arrive(state, faults);
  wake_all(faults);  // Those whose fault has been read fault again.
  for (int waited = 0; waited < kGraceMilliseconds && await(state, faults, 1); ++waited)
    refuse_faults(faults);
  raw::call(SYS_pidfd_send_signal, state.program, SIGKILL, nullptr, 0);
  while (await(state, faults, -1)) refuse_faults(faults);
  // Only now, since a thread that waited for a page may have held that file's lock.
  pollfd room{.fd = static_cast<int>(errors), .events = POLLOUT};
  if (errors >= 0 && raw::poll(&room, 1, kGraceMilliseconds) == 1)
    raw::call(SYS_write, errors, kAgentIsGone.data(), kAgentIsGone.size());
}

// Calls `visit(pages)` for each mapping that has no file.
template <typename Visit>
void for_each_anonymous(int maps, Visit visit) {
  enum : std::size_t { kBegin, kEnd, kInode = 5, kName };
  std::array<std::uint64_t, kName + 1> fields{};
  std::size_t field = kBegin;
  std::array<char, 1024> text;
  for (long offset = 0, size = 0; (size = raw::call(SYS_pread64, maps, text.data(), text.size(), offset)) > 0;
       offset += size) {
    for (const char letter : std::span{text}.first(size)) {
      if (letter == '\n') {
        if (fields[kInode] == 0) visit(PageRange{fields[kBegin] >> kPageShift, fields[kEnd] >> kPageShift});
        fields[kBegin] = fields[kEnd] = fields[kInode] = field = 0;
      } else if (letter == ' ' || (letter == '-' && field == kBegin)) {
        field = std::min<std::size_t>(field + 1, kName);
      } else {
        fields[field] = 16 * fields[field] + (letter <= '9' ? letter - '0' : letter - 'a' + 10);
      }
    }
  }
}

// The child of a vfork may live on in this memory, and nothing names it. So it is made to crash, with no core
// that would replace the program's.
void end_sharers(State& state) {
  const PageRange own{state.area, state.area + area::kPages};
  raw::call(SYS_prctl, PR_SET_DUMPABLE, 0);
  for_each_anonymous(state[Offered::kMaps], [own](PageRange pages) {
    if (pages.clipped_to(own).empty()) raw::call(SYS_mprotect, pages.address(), pages.bytes(), PROT_NONE);
  });
  raw::call(SYS_mprotect, state.address_of(area::kDoorbells),
            (area::kStaging - area::kDoorbells) * kPageBytes, PROT_NONE);
  wake_all(state[Offered::kFaults]);
  while (refuse_faults(state[Offered::kFaults])) continue;
}

}  // namespace

bool await(State& state, int descriptor, int milliseconds) {
  std::array<pollfd, 2> sources{
      {{.fd = state.program, .events = POLLIN}, {.fd = descriptor, .events = POLLIN}}};
  raw::poll(sources.data(), sources.size(), milliseconds);
  return sources[0].revents == 0;
}

void end_all(State& state) {
  if (await(state, -1, 0)) end_program(state);
  end_sharers(state);
}

}  // namespace farheap::helper

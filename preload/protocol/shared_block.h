// The memory that a process and its helper share with the agent. The process may have dropped its privileges,
// so the agent copies what it reads from here, and checks the copy.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "core/paging/evict/take_order.h"
#include "core/paging/table/range_map.h"
#include "transport/host/processor.h"

namespace farheap {

// Whoever shows it to the agent speaks for a process.
using Ticket = std::array<std::uint64_t, 2>;

// What a thread of the program asks of the agent. A negative answer is an errno.
struct Call {
  enum class Kind : std::uint32_t {
    kStart,   // Paging begins. What was noted while dormant has been passed on.
    kAdopt,   // New private anonymous memory. `argument` is its traits.
    kExtend,  // The mapping that ended where `pages` begin has grown over them.
    kForget,  // Replaced in a way that the kernel does not report.
    kAddTraits,
    kDropTraits,
    kMarkAgain,      // The program has asked for huge pages, which the helper's marks rule out.
    kNoteDirectory,  // It has changed its working directory.
    kPrefetch,
    kPrefetchList,  // `argument` pages, in `SharedBlock::list`.
    kDemote,
    kEvict,
    kFindAbsent,   // Answers with the first page that has been taken out, or the end of `pages`.
    kPrepareFork,  // `argument` is 1 if the child will not be paged. Answers with its place in `verdicts`.
    kFinishFork,   // `argument` is 1 if there is a child.
    kLeave,        // The process is about to exit or exec: the helper ends. `argument` is 1 for a report.
    kDetach,       // Every page comes home, and paging ends.
  };

  Kind kind = Kind::kStart;
  std::uint32_t argument = 0;
  PageRange pages;
};

// What the agent asks of the helper.
struct Order {
  enum class Kind : std::uint32_t {
    kTake,
    kMark,    // The runs are to be left out of a fork, and have no huge pages.
    kUnmark,  // They are to be part of the next fork.
    kQuit,
  };

  static constexpr std::size_t kMaxParts = 4;

  Kind kind = Kind::kTake;
  std::uint32_t parts = 1;  // So many threads may move its pages.
  bool moves = false;
  // What the helper does with a page that it would have to copy, while the process has pinned memory.
  bool copies_despite_pins = false;
  bool may_protect_pinned = false;
  // For marks: the program has itself said whether this run is part of a fork, and that stands.
  std::array<bool, TakeOrder::kMaxRuns> has_fork_advice;
  TakeOrder take;
};

struct Verdict {
  enum : std::uint32_t {
    kPending,
    kAttached,
    kAbandoned,  // Its parent has stopped waiting.
    kRefused,
    kAgain,  // Refused, but another fork may do.
  };
};

struct SharedBlock {
  static constexpr std::size_t kMaxListPages = 4096;
  static constexpr std::size_t kVerdicts = 64;

  // Each pair counts up: the first publishes a request with release, the second its answer.
  std::atomic<std::uint32_t> calls_posted;
  std::atomic<std::uint32_t> calls_answered;
  std::atomic<std::uint32_t> orders_posted;
  std::atomic<std::uint32_t> orders_done;

  // Two gates, both sequentially consistent: each side raises its own flag, then looks at the other's.
  //
  // Reading an event lets its caller go on, and ends the kernel's refusal to move pages. So the helper is in
  // no such call while the agent reads, and makes no more for this order if the agent has found an event.
  std::atomic<std::uint32_t> agent_is_reading;
  std::atomic<std::uint32_t> helper_is_taking;  // Counts its threads.
  std::atomic<std::uint32_t> order_is_cancelled;
  // madvise acts on whatever is at an address, so no wrapper replaces a mapping while the helper may call it.
  std::atomic<std::uint32_t> program_is_remapping;  // An odd number, another for each call.
  std::atomic<std::uint32_t> helper_is_advising;
  // The run that the helper is copying, whose own drop comes to the agent as one more event.
  std::atomic<Page> copying_begin;
  std::atomic<Page> copying_end;
  std::atomic<Page> dropping_end;  // This and `copying_begin` stay until the next run.
  std::atomic<std::uint32_t> drops_begun;
  // A change of mappings was unread when the last run ended. The kernel reports one only after it is made.
  std::atomic<std::uint32_t> drop_is_in_doubt;

  std::atomic<std::uint32_t> helper_id;  // As its faults show it.
  std::atomic<std::uint32_t> must_end;   // The agent has said why.
  // By the count of forks: whether that child has attached. The agent says if it has, and the child if not.
  std::array<std::atomic<std::uint32_t>, kVerdicts> verdicts;

  std::uint32_t helpers_workers;  // How many it is to start.

  Call call;
  std::int64_t answer;
  Ticket ticket;
  Ticket child_ticket;
  Order order;
  TakeReport report;
  FingerprintKey key;
  std::array<Page, kMaxListPages> list;
};

// So many at the top of a thread's stack stay local, for glibc's control block, which the kernel and a fork
// child use.
inline constexpr Page kStackTopPages = processor::kControlBlockIsAboveTls ? 2 : 16;

// The library's own mapping, in pages from its start.
namespace area {
inline constexpr Page kStackPages = 16;
inline constexpr Page kStack = 1;  // The helper's, above a guard.
inline constexpr Page kWorkerStackPages = 4;
inline constexpr Page kWorkerStacks = kStack + kStackPages;
inline constexpr Page kHelperState = kWorkerStacks + (Order::kMaxParts - 1) * kWorkerStackPages;
// Two pages, of which the agent keeps one write-protected: a write to it is a call that takes no system call.
inline constexpr Page kDoorbells = kHelperState + 1;
// Where the helper moves pages to. A move holds the lock of a page table until every core has answered its
// shootdown, so the parts of an order lie a table apart.
inline constexpr Page kStaging = kDoorbells + 2;
inline constexpr Page kPagesInTable = 512;
constexpr PageRange staging_in(Page area, std::size_t part) {
  const Page first = area + kStaging + part * kPagesInTable;
  return {first, first + (TakeOrder::kMaxPages + part) / (part + 1)};
}
inline constexpr Page kStatistics = staging_in(0, Order::kMaxParts - 1).end;
inline constexpr Page kStatisticsPages = 2;
inline constexpr Page kBlock = kStatistics + kStatisticsPages;  // One file holds the block, then the frames.
// Only these two are dumped. The first tells which core is this process's. Nothing else touches the second,
// so once it exists there has been a dump.
inline constexpr Page kCoreMark = kBlock + round_up(sizeof(SharedBlock), kPageBytes) / kPageBytes;
inline constexpr Page kCoreWitness = kCoreMark + 1;
inline constexpr Page kFrames = kCoreWitness + 1;
inline constexpr Page kBlockPages = kFrames - kBlock;
inline constexpr Page kFramePages = 4 * TakeOrder::kMaxPages;
inline constexpr Page kPages = kFrames + kFramePages;
}  // namespace area

}  // namespace farheap

// holder MIB [compressible]: an ordinary program that keeps so much data on its heap, and does what it is
// told, a line at a time. It answers each line with "done", and ends at once with status 1 on finding a wrong
// byte.
//
// Most pages of compressible data compress to half.
//
//   fill        writes every page          check   reads every page
//   scatter     reads as many pages, at random
//   churn       reads and rewrites random pages until the next line comes; says "churning" first,
//               and gives its longest pause, in microseconds, after "done"
//   fork        the child obeys from then on, and answers; the parent rewrites all its pages first
//   leave       a child ends; its parent checks its own pages, and answers
//   rounds      100 times: forks a child that reads a little and ends, and rewrites a part of the pages
//   bare-fork   forks a child that ends at once
//   share       starts a child that shares its memory, as that of vfork does, and gives its id after "done".
//               That reads every page until the holder has ended, and once more half a second later
//   huge        maps a few huge pages
//   stick       changes a mapping in a way that cannot end while it is paged
//   print       writes the heap to standard output
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include "core/base/random.h"
#include "core/base/units.h"
#include "tests/failures/marker.h"
#include "transport/host/raw_call.h"

namespace farheap::testing {
namespace {

constexpr std::size_t kWords = kPageBytes / sizeof(std::uint64_t);
constexpr std::size_t kMarkerWords = kMarker.size() / sizeof(std::uint64_t);
constexpr std::size_t kDistinctWords = 232;
constexpr std::uint64_t kOdd = 0x9e3779b97f4a7c15;

[[noreturn]] void fail(const char* what) {
  std::printf("wrong: %s\n", what);
  std::fflush(stdout);
  ::_exit(1);
}

class Heap {
 public:
  Heap(std::size_t pages, bool compresses)
      : words_(static_cast<std::uint64_t*>(std::aligned_alloc(kPageBytes, pages * kPageBytes))),
        seeds_(pages),
        compresses_(compresses) {}

  std::size_t pages() const { return seeds_.size(); }
  std::size_t any_page() { return random_.below(pages()); }

  void write(std::size_t page) {
    std::uint64_t* const words = words_ + page * kWords;
    seeds_[page] = random_.next();
    std::memcpy(words, kMarker.data(), kMarker.size());
    for (std::size_t index = kMarkerWords; index < kWords; ++index) words[index] = word_at(page, index);
  }

  void check(std::size_t page) const {
    const std::uint64_t* const words = words_ + page * kWords;
    std::uint64_t difference = std::memcmp(words, kMarker.data(), kMarker.size());
    for (std::size_t index = kMarkerWords; index < kWords; ++index) {
      difference |= words[index] ^ word_at(page, index);
    }
    if (difference != 0) fail("a page has changed");
  }

  void write_every(std::size_t stride) {
    for (std::size_t page = random_.below(stride); page < pages(); page += stride) write(page);
  }
  void check_all() const {
    for (std::size_t page = 0; page < pages(); ++page) check(page);
  }
  void print() const {
    if (::write(STDOUT_FILENO, words_, pages() * kPageBytes) < 0) check_all();
  }
  void diverge() { random_ = Random(random_.next()); }

 private:
  std::uint64_t word_at(std::size_t page, std::size_t index) const {
    const bool repeats = compresses_ && seeds_[page] % 16 != 0;
    return seeds_[page] + (repeats ? index % kDistinctWords : index) * kOdd;
  }

  std::uint64_t* words_;
  std::vector<std::uint64_t> seeds_;
  bool compresses_;
  Random random_{1};
};

// Unbuffered, since a child and its parent take turns.
std::string read_line() {
  std::string line;
  for (char letter = 0; ::read(STDIN_FILENO, &letter, 1) == 1 && letter != '\n';) line += letter;
  return line;
}

void say(const std::string& line) {
  std::puts(line.c_str());
  std::fflush(stdout);
}

std::chrono::microseconds churn(Heap& heap) {
  using Clock = std::chrono::steady_clock;
  say("churning");
  Clock::duration longest{};
  for (pollfd input{.fd = STDIN_FILENO, .events = POLLIN}; ::poll(&input, 1, 0) == 0;) {
    const Clock::time_point began = Clock::now();
    const std::size_t page = heap.any_page();
    heap.check(page);
    if (page % 2 == 0) heap.write(page);
    longest = std::max(longest, Clock::now() - began);
  }
  read_line();
  return std::chrono::duration_cast<std::chrono::microseconds>(longest);
}

void await(pid_t child) {
  int status = 0;
  if (child < 0) fail("fork");
  const bool has_ended = ::waitpid(child, &status, 0) == child;
  // When the agent dies, the child's helper may be quicker than this process's.
  if (has_ended && WIFSIGNALED(status)) std::raise(WTERMSIG(status));
  if (!has_ended || status != 0) fail("a child ended badly");
}

// The child goes on only when the parent has rewritten everything.
void hand_over(Heap& heap) {
  std::array<int, 2> gate{};
  if (::pipe(gate.data()) != 0) fail("pipe");
  const pid_t child = ::fork();
  if (child != 0) heap.write_every(1);
  ::close(gate[1]);
  char nothing = 0;
  if (child == 0 && ::read(gate[0], &nothing, 1) != 0) fail("read");
  ::close(gate[0]);
  if (child == 0) return heap.diverge();
  await(child);
  heap.check_all();
}

void fork_rounds(Heap& heap) {
  for (std::size_t round = 0; round < 100; ++round) {
    const pid_t child = ::fork();
    if (child == 0) {
      for (int count = 0; count < 20; ++count) heap.check(heap.any_page());
      ::_exit(0);
    }
    await(child);
    heap.write_every(3 + round % 9);
  }
}

void fork_bare() {
  const pid_t child = ::fork();
  if (child == 0) ::_exit(0);
  await(child);
}

pid_t share(Heap& heap) {
  alignas(16) static std::array<std::byte, 64 * kKiB> stack;
  static const pid_t holder = ::getpid();
  const auto outlive = [](void* shared) {
    // It is waiting for a page as the holder ends, and wants more afterwards.
    while (::getppid() == holder) static_cast<const Heap*>(shared)->check_all();
    ::usleep(500'000);
    static_cast<const Heap*>(shared)->check_all();
    return 0;
  };
  return ::clone(outlive, stack.data() + stack.size(), CLONE_VM | SIGCHLD, &heap);
}

// By inline calls, so that it has huge pages before the agent finds it.
void fill_huge_pages() {
  constexpr std::size_t kBytes = 6 * kMiB;
  const long start =
      raw::call(SYS_mmap, 0, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  raw::call(SYS_madvise, start, kBytes, MADV_HUGEPAGE);
  raw::call(SYS_madvise, start, kBytes, MADV_POPULATE_WRITE);
}

// The kernel wants the first page of the growth before it reports the move.
void grow_locked_over_another() {
  const auto start = reinterpret_cast<std::uintptr_t>(
      ::mmap(nullptr, kMiB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  raw::call(SYS_mlock, start, kPageBytes);
  raw::call(SYS_mremap, start, kPageBytes, 2 * kPageBytes, MREMAP_MAYMOVE | MREMAP_FIXED, start + kMiB / 2);
}

void obey(Heap& heap) {
  for (std::string order = read_line(); !order.empty() && order != "leave"; order = read_line()) {
    std::string answer = "done ";
    if (order == "fill") heap.write_every(1);
    if (order == "check") heap.check_all();
    for (std::size_t count = 0; order == "scatter" && count < heap.pages(); ++count)
      heap.check(heap.any_page());
    if (order == "churn") answer += std::to_string(churn(heap).count());
    if (order == "fork") hand_over(heap);
    if (order == "rounds") fork_rounds(heap);
    if (order == "bare-fork") fork_bare();
    if (order == "share") answer += std::to_string(share(heap));
    if (order == "huge") fill_huge_pages();
    if (order == "stick") grow_locked_over_another();
    if (order == "print") heap.print();
    say(answer);
  }
}

}  // namespace
}  // namespace farheap::testing

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  const std::size_t pages = std::strtoull(argv[1], nullptr, 10) * farheap::kMiB / farheap::kPageBytes;
  farheap::testing::Heap heap(pages, argc > 2);
  farheap::testing::obey(heap);
}

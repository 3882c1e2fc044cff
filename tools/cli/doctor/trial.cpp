// farheap trial: what `farheap doctor` runs under the library, to see pages leave and come back.
#include <unistd.h>

#include <cstdint>
#include <vector>

#include "core/base/random.h"
#include "tools/cli/commands.h"
#include "tools/cli/doctor/trial.h"

namespace farheap::cli {
namespace {

constexpr std::size_t kWordsPerPage = kPageBytes / sizeof(std::uint64_t);
constexpr std::size_t kPages = kTrialHeapBytes / kPageBytes;
constexpr std::size_t kStride = 2477;  // Shares no factor with kPages, and is too long for read-ahead.

Result<int> run(const Arguments& /*arguments*/) {
  alarm(kTrialSeconds);
  std::vector<std::uint64_t> heap(kPages * kWordsPerPage);
  volatile std::uint64_t* const words = heap.data();
  for (std::size_t index = 0; index < heap.size(); ++index) words[index] = Random{index}.next();
  for (std::size_t turn = 0; turn < kPages; ++turn) {
    const std::size_t first = turn * kStride % kPages * kWordsPerPage;
    for (std::size_t index = first; index < first + kWordsPerPage; ++index) {
      if (words[index] != Random{index}.next()) return Status{Error::kCorrupt, "a page came back wrong"};
    }
  }
  return 0;
}

}  // namespace

Command trial_command() {
  return {.name = "trial", .summary = "Write a heap and read it back", .run = run, .hidden = true};
}

}  // namespace farheap::cli

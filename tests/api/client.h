// A user of <farheap.h> as tests want one: every step is asserted.
#pragma once

#include <criterion/criterion.h>
#include <farheap.h>

#include <string>
#include <vector>

#include "tests/support/product.h"

// Defines a test in each of the suites shm, tcp and rdma. Its body has `transport`.
#define ON_EACH_TRANSPORT(name)                           \
  void name##_on(const std::string& transport);           \
  Test(shm, name, .timeout = 180) { name##_on("shm"); }   \
  Test(tcp, name, .timeout = 180) { name##_on("tcp"); }   \
  Test(rdma, name, .timeout = 180) { name##_on("rdma"); } \
  void name##_on(const std::string& transport)

#define ASSERT_OK(call) cr_assert((call) >= 0, "%s: %s", #call, farheap_message())

// The call fails with `code`, and its message has `words` in it.
#define ASSERT_FAILS(call, code, words)                                                                    \
  do {                                                                                                     \
    const int got = (call);                                                                                \
    cr_assert(got == (code) && ::farheap::testing::contains(farheap_message(), (words)), "%s gave %d: %s", \
              #call, got, farheap_message());                                                              \
  } while (false)

namespace farheap::testing {

inline constexpr int kPatienceMs = std::chrono::duration_cast<std::chrono::milliseconds>(kPatience).count();

// A queue with the region "shared" open, and one registered buffer.
class Client {
 public:
  static constexpr std::size_t kRegionBytes = 64 * kKiB;

  explicit Client(const std::string& url, const farheap_queue_options& options = {},
                  unsigned flags = FARHEAP_CREATE) {
    ASSERT_OK(farheap_queue_open(url.c_str(), &options, &queue));
    ASSERT_OK(farheap_region_open(queue, "shared", kRegionBytes, flags, &region));
    ASSERT_OK(farheap_register(queue, buffer.data(), buffer.size()));
  }
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client() { farheap_queue_close(queue); }

  // Between the region and the buffer from `at` on.
  farheap_instruction copy(int opcode, std::uint64_t offset, std::size_t bytes, std::size_t at = 0) {
    return {.opcode = opcode, .region = region.id, .offset = offset, .buffer = &buffer[at], .bytes = bytes};
  }
  farheap_instruction on_word(int opcode, std::uint64_t offset, std::uint64_t operand = 0) const {
    return {.opcode = opcode, .region = region.id, .offset = offset, .operand = operand};
  }

  int post(const std::vector<farheap_instruction>& batch) const {
    return farheap_post(queue, batch.data(), batch.size());
  }
  int execute(const std::vector<farheap_instruction>& batch) {
    values.assign(batch.size(), 0);
    return farheap_execute(queue, batch.data(), batch.size(), values.data());
  }

  std::vector<farheap_completion> collect(std::size_t count) const {
    std::vector<farheap_completion> completions(count);
    for (std::size_t done = 0; done < count;) {
      const int more = farheap_wait(queue, &completions[done], count - done, kPatienceMs);
      cr_assert(more > 0, "%zu of %zu completions came, then %d: %s", done, count, more, farheap_message());
      done += more;
    }
    return completions;
  }

  void put(std::uint64_t offset, const std::string& text) {
    buffer.replace(0, text.size(), text);
    ASSERT_OK(execute({copy(FARHEAP_WRITE, offset, text.size())}));
  }
  std::string get(std::uint64_t offset, std::size_t bytes) {
    buffer.replace(0, bytes, bytes, '?');
    ASSERT_OK(execute({copy(FARHEAP_READ, offset, bytes)}));
    return buffer.substr(0, bytes);
  }

  farheap_queue_info info() const {
    farheap_queue_info result{};
    ASSERT_OK(farheap_queue_inspect(queue, &result));
    return result;
  }

  farheap_queue* queue = nullptr;
  farheap_region region{};
  std::string buffer = std::string(kRegionBytes, '\0');
  std::vector<std::uint64_t> values;  // Of the last `execute`.
};

inline farheap_instruction with(farheap_instruction instruction, int mark, std::uint64_t tag = 0) {
  instruction.mark = mark;
  instruction.tag = tag;
  return instruction;
}

inline constexpr farheap_instruction kFence{.opcode = FARHEAP_FENCE};

}  // namespace farheap::testing

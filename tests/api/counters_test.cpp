// NOTIFY and WAIT, and the descriptor for epoll.
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <thread>

#include "tests/api/client.h"

namespace farheap::testing {
namespace {

bool is_readable(int descriptor, int timeout_ms) {
  pollfd request{.fd = descriptor, .events = POLLIN};
  return poll(&request, 1, timeout_ms) == 1;
}

// Sleeps only in an edge-triggered epoll, so a wake-up that the descriptor misses fails the test.
class EventLoop {
 public:
  explicit EventLoop(const Client& client) : queue_(client.queue) {
    epoll_event interest{.events = EPOLLIN | EPOLLET};
    cr_assert(epoll_ctl(epoll_, EPOLL_CTL_ADD, farheap_queue_descriptor(queue_), &interest) == 0);
  }
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;
  ~EventLoop() { close(epoll_); }

  farheap_completion next() const {
    for (farheap_completion completion{};;) {
      epoll_event event{};
      cr_assert(epoll_wait(epoll_, &event, 1, kPatienceMs) == 1);
      if (farheap_poll(queue_, &completion, 1) == 1) return completion;
    }
  }

 private:
  farheap_queue* queue_;
  int epoll_ = epoll_create1(EPOLL_CLOEXEC);
};

// Until the queue's WAIT on the counter at offset 0 is asleep, as its top bit shows.
void let_fall_asleep(const Client& waiter, Client& observer) {
  cr_assert(eventually([&] {
    farheap_completion completion{};
    cr_assert(farheap_wait(waiter.queue, &completion, 1, 5) == 0);
    return observer.get(7, 1) == "\x80";
  }));
}

void take_turns(Client& client, std::uint64_t side, std::uint64_t rounds) {
  const EventLoop loop{client};
  for (std::uint64_t turn = side; turn < 2 * rounds; turn += 2) {
    ASSERT_OK(client.post({client.on_word(FARHEAP_WAIT, 0, turn)}));
    cr_assert(loop.next().value == turn);
    ASSERT_OK(client.post({client.on_word(FARHEAP_NOTIFY, 0)}));
    cr_assert(loop.next().value == turn + 1);
  }
}

}  // namespace

ON_EACH_TRANSPORT(notify_wakes_every_sleeper_whose_count_is_reached) {
  const NodeProcess node{{.listen = transport}};
  Client notifier{node.url()};
  Client first{node.url()};
  Client second{node.url()};
  ASSERT_OK(first.post({first.on_word(FARHEAP_WAIT, 0, 1), kFence, first.copy(FARHEAP_READ, 8, 4)}));
  ASSERT_OK(second.post(
      {with(second.on_word(FARHEAP_WAIT, 0, 2), 0, 2), with(second.on_word(FARHEAP_WAIT, 0, 1), 0, 1)}));
  let_fall_asleep(first, notifier);
  let_fall_asleep(second, notifier);

  notifier.buffer.replace(0, 4, "news");
  ASSERT_OK(notifier.execute({notifier.copy(FARHEAP_WRITE, 8, 4), notifier.on_word(FARHEAP_NOTIFY, 0)}));
  cr_assert(notifier.values[1] == 1);
  cr_assert(first.collect(3)[0].value == 1 && first.buffer.starts_with("news"));
  cr_assert(second.collect(1)[0].tag == 1);

  let_fall_asleep(second, notifier);
  ASSERT_OK(notifier.execute({notifier.on_word(FARHEAP_NOTIFY, 0)}));
  const farheap_completion last = second.collect(1)[0];
  cr_assert(last.tag == 2 && last.value == 2 && last.error == 0);
}

ON_EACH_TRANSPORT(wait_that_times_out_cancels_what_is_behind_its_fence) {
  const NodeProcess node{{.listen = transport}};
  Client client{node.url()};
  farheap_instruction wait = client.on_word(FARHEAP_WAIT, 0, 1);
  wait.timeout_ms = 20;
  const farheap_instruction add = client.on_word(FARHEAP_FETCH_ADD, 8, 1);
  ASSERT_FAILS(client.execute({wait, kFence, add}), FARHEAP_TIMED_OUT, "was 0, not 1");

  ASSERT_OK(client.post({wait, kFence, add}));
  const std::vector<farheap_completion> completions = client.collect(3);
  cr_assert(completions[0].error == FARHEAP_TIMED_OUT);
  cr_assert(completions[1].error == FARHEAP_CANCELLED && completions[2].error == FARHEAP_CANCELLED);

  ASSERT_OK(client.execute({client.on_word(FARHEAP_NOTIFY, 0), kFence, wait, kFence, add}));
  cr_assert(client.values[4] == 0, "a cancelled instruction ran");
}

ON_EACH_TRANSPORT(descriptor_is_readable_when_there_is_something_to_collect) {
  const NodeProcess node{{.listen = transport}};
  Client client{node.url()};
  const EventLoop loop{client};
  const int descriptor = farheap_queue_descriptor(client.queue);
  cr_assert(!is_readable(descriptor, 0));

  ASSERT_OK(client.post(
      {with(client.copy(FARHEAP_READ, 0, 8), 0, 1), with(client.copy(FARHEAP_READ, 0, 8), 0, 2)}));
  cr_assert(loop.next().tag == 1 && loop.next().tag == 2);

  farheap_instruction wait = client.on_word(FARHEAP_WAIT, 0, 1);
  wait.timeout_ms = 20;
  ASSERT_OK(client.post({wait}));
  cr_assert(loop.next().error == FARHEAP_TIMED_OUT);

  cr_assert(eventually([&] {
    farheap_completion none{};
    return farheap_poll(client.queue, &none, 1) == 0 && !is_readable(descriptor, 20);
  }));
}

ON_EACH_TRANSPORT(no_wake_up_is_lost_when_every_wait_sleeps) {
  const NodeProcess node{{.listen = transport}};
  Client even{node.url()};
  Client odd{node.url()};
  const std::uint64_t rounds = transport == "rdma" ? 20 : 500;
  std::thread thread{take_turns, std::ref(odd), 1, rounds};
  take_turns(even, 0, rounds);
  thread.join();
}

Test(tcp, queues_over_shm_and_tcp_wake_each_other, .timeout = 180) {
  const TemporaryDirectory directory;
  const std::string shm_url = "shm://" + directory / "node";
  NodeProcess node{{.arguments = {"--listen", shm_url}}};
  node.process().await_line("listening ");
  Client over_tcp{node.url()};
  Client over_shm{shm_url};
  std::thread thread{take_turns, std::ref(over_shm), 1, 500};
  take_turns(over_tcp, 0, 500);
  thread.join();
}

}  // namespace farheap::testing

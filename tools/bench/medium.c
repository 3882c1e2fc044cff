/* Times one read or write at a time: through <farheap.h>, or on the bare medium that a transport is built on.
 * Prints the microseconds that each takes.
 *
 * usage: medium URL|socket|memcpy read|write BYTES */
#include <farheap.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tools/examples/example.h"

/* Operations go round a region too large for the inner caches. A header is what any protocol needs. */
enum { kRegionBytes = 64 << 20, kHeaderBytes = 16 };
static const double kWarmUpSeconds = 0.3;
static const double kSeconds = 1;

static int writes;
static size_t bytes;
static char* buffer;

static char* shared_region(void) {
  char* const region = mmap(NULL, kRegionBytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (region == MAP_FAILED) die("out of memory");
  return memset(region, 1, kRegionBytes);
}

/* memcpy to and from shared memory */

static char* bare_region;

static void copy(uint64_t offset) {
  memcpy(writes ? bare_region + offset : buffer, writes ? buffer : bare_region + offset, bytes);
  __asm__ volatile("" ::: "memory");
}

/* A blocking exchange with another process on loopback: one call to send, and one to receive. */

static int connection;

static int send_message(uint64_t header[2], void* payload, size_t payload_bytes) {
  struct iovec pieces[] = {{header, kHeaderBytes}, {payload, payload_bytes}};
  const struct msghdr message = {.msg_iov = pieces, .msg_iovlen = 2};
  return sendmsg(connection, &message, MSG_NOSIGNAL) == (ssize_t)(kHeaderBytes + payload_bytes);
}

static int receive_message(uint64_t header[2], void* payload, size_t payload_bytes) {
  struct iovec pieces[] = {{header, kHeaderBytes}, {payload, payload_bytes}};
  struct msghdr message = {.msg_iov = pieces, .msg_iovlen = 2};
  return recvmsg(connection, &message, MSG_WAITALL) == (ssize_t)(kHeaderBytes + payload_bytes);
}

static uint64_t after(uint64_t offset) { return offset + 2 * bytes <= kRegionBytes ? offset + bytes : 0; }

/* It knows the next offset in advance, which favours it a little. */
static _Noreturn void serve(void) {
  char* const region = shared_region();
  uint64_t header[2];
  for (uint64_t offset = 0;; offset = after(offset)) {
    if (!receive_message(header, region + offset, writes ? bytes : 0) ||
        !send_message(header, region + offset, writes ? 0 : bytes)) {
      _exit(0);
    }
  }
}

static void connect_to_server(void) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  struct sockaddr* const name = (struct sockaddr*)&address;
  socklen_t length = sizeof address;
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  if (bind(listener, name, length) != 0 || listen(listener, 1) != 0) die("cannot listen");
  getsockname(listener, name, &length);
  const int client = socket(AF_INET, SOCK_STREAM, 0);
  if (connect(client, name, length) != 0) die("cannot connect");
  const int server = accept(listener, NULL, NULL);

  const pid_t child = fork();
  if (child < 0) die("cannot fork");
  connection = child == 0 ? server : client;
  close(child == 0 ? client : server);
  setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  if (child == 0) serve();
}

static void exchange(uint64_t offset) {
  uint64_t header[2] = {offset, bytes};
  if (!send_message(header, buffer, writes ? bytes : 0) ||
      !receive_message(header, buffer, writes ? 0 : bytes)) {
    die("the exchange failed");
  }
}

/* farheap */

static struct farheap_queue* queue;
static struct farheap_instruction instruction;

static void connect_to_node(const char* url) {
  struct farheap_region region;
  TRY(farheap_queue_open(url, NULL, &queue));
  TRY(farheap_region_open(queue, "medium", kRegionBytes, FARHEAP_CREATE, &region));
  char* const filling = memset(allocate(1 << 20), 1, 1 << 20);
  TRY(farheap_register(queue, filling, 1 << 20));
  instruction =
      (struct farheap_instruction){FARHEAP_WRITE, .region = region.id, .buffer = filling, .bytes = 1 << 20};
  for (; instruction.offset < kRegionBytes; instruction.offset += instruction.bytes) {
    TRY(farheap_execute(queue, &instruction, 1, NULL));
  }
  TRY(farheap_register(queue, buffer, bytes));
  instruction = (struct farheap_instruction){writes ? FARHEAP_WRITE : FARHEAP_READ, FARHEAP_URGENT, region.id,
                                             .buffer = buffer, .bytes = bytes};
}

static void post_and_wait(uint64_t offset) {
  struct farheap_completion completion;
  instruction.offset = offset;
  TRY(farheap_post(queue, &instruction, 1));
  TRY(farheap_wait(queue, &completion, 1, FARHEAP_FOREVER));
  TRY(completion.error);
}

static double microseconds_each(void (*operate)(uint64_t), double seconds) {
  enum { kPerClockReading = 64 };
  static uint64_t offset;
  const double start = seconds_now();
  for (uint64_t count = kPerClockReading;; count += kPerClockReading) {
    for (int i = 0; i < kPerClockReading; ++i, offset = after(offset)) operate(offset);
    const double elapsed = seconds_now() - start;
    if (elapsed >= seconds) return elapsed * 1e6 / (double)count;
  }
}

int main(int argc, char** argv) {
  if (argc != 4 || (strcmp(argv[2], "read") != 0 && strcmp(argv[2], "write") != 0)) {
    die("usage: medium URL|socket|memcpy read|write BYTES");
  }
  writes = strcmp(argv[2], "write") == 0;
  bytes = number(argv[3], 1, 16 << 20);
  buffer = memset(allocate(bytes), 2, bytes);

  void (*operate)(uint64_t) = post_and_wait;
  if (strcmp(argv[1], "memcpy") == 0) {
    bare_region = shared_region();
    operate = copy;
  } else if (strcmp(argv[1], "socket") == 0) {
    connect_to_server();
    operate = exchange;
  } else {
    connect_to_node(argv[1]);
  }
  microseconds_each(operate, kWarmUpSeconds);
  printf("%.4f\n", microseconds_each(operate, kSeconds));
  farheap_queue_close(queue);
  return 0;
}

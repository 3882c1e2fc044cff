// System calls that read or write cold buffers. Every case copies one filled buffer over another through the
// kernel, then checks both.
#include <dlfcn.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/utsname.h>

#include "tests/semantics/harness.h"

#define HALF (BIG / 2)

static char *from, *to;
static int channel[2];

static void make_buffers(void) {
  REQUIRE(posix_memalign((void**)&from, PAGE, HALF) == 0);
  REQUIRE(posix_memalign((void**)&to, PAGE, HALF) == 0);
  fill(to, HALF, KEY(2));
  fill(from, HALF, KEY(1));
}

static void check_buffers(void) {
  CHECK(from, HALF, KEY(1));
  CHECK(to, HALF, KEY(1));
}

// One call moves more than fits locally, and must not come back short.
static void copy_through_file(int flags) {
  int fd = temp_file(flags);
  make_buffers();
  REQUIRE(write(fd, from, HALF) == HALF);
  REQUIRE(lseek(fd, 0, SEEK_SET) == 0);
  REQUIRE(read(fd, to, HALF) == HALF);
  check_buffers();
}

CASE(file_read_write) { copy_through_file(0); }
CASE(direct_read_write) { copy_through_file(O_DIRECT); }

CASE(direct_under_churn) {
  churn_start();
  copy_through_file(O_DIRECT);
  churn_stop();
  check_buffers();
}

// Pages are already on the move when the descriptor is opened, and again once it is closed.
CASE(late_direct_io) {
  make_buffers();
  churn_start();
  int fd = temp_file(O_DIRECT);
  REQUIRE(write(fd, from, HALF) == HALF && pread(fd, to, HALF, 0) == HALF && close(fd) == 0);
  churn_stop();
  check_buffers();
}

CASE(file_vectored) {
  int fd = temp_file(0);
  size_t cut = 5 * UNIT + 7;
  make_buffers();
  struct iovec out[] = {{from, 1}, {from + 1, cut - 1}};
  struct iovec in[] = {{to, cut + 9}, {to + cut + 9, cut - 9}};
  REQUIRE(writev(fd, out, 2) == (ssize_t)cut);
  REQUIRE(pwrite(fd, from + cut, HALF - cut, cut) == (ssize_t)(HALF - cut));
  REQUIRE(lseek(fd, 0, SEEK_SET) == 0 && readv(fd, in, 2) == (ssize_t)(2 * cut));
  REQUIRE(pread(fd, to + 2 * cut, HALF, 2 * cut) == (ssize_t)(HALF - 2 * cut));
  check_buffers();
}

static void* receive_all(void* is_socket) {
  for (size_t done = 0; done < HALF;) {
    ssize_t n = is_socket ? recv(channel[0], to + done, HALF - done, MSG_WAITALL)
                          : read(channel[0], to + done, HALF - done);
    REQUIRE(n > 0);
    done += n;
  }
  return NULL;
}

CASE(socket_transfer) {
  make_buffers();
  REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, channel) == 0);
  pthread_t receiver = start_thread(receive_all, channel);
  struct iovec parts[] = {{from, 11}, {from + 11, HALF - 11}};
  struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
  REQUIRE(sendmsg(channel[1], &message, 0) == HALF);
  join_thread(receiver);
  check_buffers();
}

// The reader's buffer goes cold while the reader is blocked in read().
CASE(pipe_transfer) {
  make_buffers();
  REQUIRE(pipe(channel) == 0);
  pthread_t receiver = start_thread(receive_all, NULL);
  push_out();
  REQUIRE(write(channel[1], from, HALF) == HALF);
  join_thread(receiver);
  check_buffers();
}

// The pipe keeps references to the first pages while they go cold.
CASE(vmsplice) {
  make_buffers();
  REQUIRE(pipe(channel) == 0);
  pthread_t receiver = 0;
  for (size_t done = 0; done < HALF;) {
    ssize_t n = vmsplice(channel[1], &(struct iovec){from + done, HALF - done}, 1, 0);
    REQUIRE(n > 0);
    if (done == 0) {
      push_out();
      receiver = start_thread(receive_all, NULL);
    }
    done += n;
  }
  join_thread(receiver);
  check_buffers();
}

// A pipe holds pages by plain references, as NFS and FUSE do during a direct read. It and the program must go
// on seeing the same frames.
ROLE(share_frames_with_a_pipe) {
  size_t n = 16 * PAGE;
  char* p = filled_map(BIG, KEY(1));
  REQUIRE(pipe(channel) == 0 && vmsplice(channel[1], &(struct iovec){p, n}, 1, 0) == (ssize_t)n);
  CHECK(p + n, BIG - n, KEY(1) + n);
  push_out();
  fill(p, n, KEY(2));
  REQUIRE(read(channel[0], p + n, n) == (ssize_t)n);
  CHECK(p + n, n, KEY(2));
}

CASE(syscall_arguments) {
  char* p = filled_heap(BIG, KEY(1));
  char* path = strcpy(p + 4 * UNIT, "/dev/null");
  struct stat* status = (void*)(p + 8 * UNIT);
  struct utsname* system = (void*)(p + 12 * UNIT);
  CHECK(p + 16 * UNIT, BIG - 16 * UNIT, KEY(1) + 16 * UNIT);
  REQUIRE(stat(path, status) == 0 && S_ISCHR(status->st_mode));
  REQUIRE(uname(system) == 0 && strcmp(system->sysname, "Linux") == 0);
  CHECK(status + 1, UNIT, KEY(1) + 8 * UNIT + sizeof *status);
}

CASE(process_vm_readv) {
  make_buffers();
  struct iovec local = {to, HALF}, remote = {from, HALF};
  ssize_t n = process_vm_readv(getpid(), &local, 1, &remote, 1, 0);
  if (n < 0 && (errno == ENOSYS || errno == EPERM)) skip("process_vm_readv is unavailable");
  REQUIRE(n == HALF);
  check_buffers();
}

CASE(proc_self_mem) {
  int fd = open("/proc/self/mem", O_RDONLY);
  if (fd < 0) skip("/proc/self/mem is unavailable");
  make_buffers();
  ssize_t n = pread(fd, to, HALF, (off_t)from);
  if (n != HALF) {
    REQUIRE(n > 0 || errno == EIO);
    CHECK(to, n > 0 ? n : 0, KEY(1));
    CHECK(from, HALF, KEY(1));
    documented_limit("reading /proc/self/mem");
  }
  check_buffers();
}

// As Julia's compiler does: the memory is made read-only first, and filled bit by bit.
CASE(write_through_proc_self_mem) {
  int fd = open("/proc/self/mem", O_RDWR);
  if (fd < 0) skip("/proc/self/mem is unavailable");
  char *p = filled_map(BIG, KEY(1)), *fresh = mmap(NULL, PAGE, RW, ANON, -1, 0), data[64];
  ssize_t (*write_by_libc)(int, const void*, size_t, off_t);
  REQUIRE((*(void**)& write_by_libc = dlsym(dlopen("libc.so.6", RTLD_NOW), "pwrite")));
  REQUIRE(mprotect(p, BIG, PROT_READ) == 0 && mprotect(fresh, PAGE, PROT_READ | PROT_EXEC) == 0);
  REQUIRE(pread(fd, data, sizeof data, (off_t)p + UNIT) == sizeof data);
  REQUIRE(pwrite(fd, data, sizeof data, (off_t)p + 4 * UNIT) == sizeof data);
  REQUIRE(write_by_libc(fd, data, sizeof data, (off_t)fresh) == sizeof data);
  CHECK(p + 4 * UNIT + sizeof data, HALF, KEY(1) + 4 * UNIT + sizeof data);
  CHECK(p + 4 * UNIT, sizeof data, KEY(1) + UNIT);
  CHECK(fresh, sizeof data, KEY(1) + UNIT);
}

#define DEPTH 32
#define SLICE (HALF / DEPTH)

static void aio_transfer(aio_context_t context, int fd, int opcode, char* buffer) {
  struct iocb requests[DEPTH];
  struct io_event events[DEPTH];
  for (size_t i = 0; i < DEPTH; i++) {
    requests[i] = (struct iocb){.aio_fildes = fd,
                                .aio_lio_opcode = opcode,
                                .aio_buf = (uintptr_t)buffer + i * SLICE,
                                .aio_nbytes = SLICE,
                                .aio_offset = i * SLICE};
    REQUIRE(syscall(SYS_io_submit, context, 1L, &(struct iocb*){&requests[i]}) == 1);
  }
  push_out();
  REQUIRE(syscall(SYS_io_getevents, context, (long)DEPTH, (long)DEPTH, events, NULL) == DEPTH);
  for (size_t i = 0; i < DEPTH; i++) REQUIRE(events[i].res == SLICE);
}

CASE(linux_aio) {
  aio_context_t context = 0;
  if (syscall(SYS_io_setup, DEPTH, &context) != 0) skip("Linux AIO is unavailable");
  int fd = temp_file(O_DIRECT);
  make_buffers();
  aio_transfer(context, fd, IOCB_CMD_PWRITE, from);
  aio_transfer(context, fd, IOCB_CMD_PREAD, to);
  check_buffers();
}

// Nothing but the kernel's hold on the pages shows that a read is under way.
CASE(direct_closed_in_flight) {
  aio_context_t context = 0;
  if (syscall(SYS_io_setup, 1, &context) != 0) skip("Linux AIO is unavailable");
  make_buffers();
  churn_start();
  for (int round = 0; round < 2; round++) {
    int fd = temp_file(O_DIRECT);
    REQUIRE(write(fd, from, HALF) == HALF);
    fill(to, HALF, KEY(2));
    struct iocb request = {.aio_fildes = fd, .aio_buf = (uintptr_t)to, .aio_nbytes = HALF};
    struct io_event event;
    REQUIRE(syscall(SYS_io_submit, context, 1L, &(struct iocb*){&request}) == 1 && close(fd) == 0);
    REQUIRE(syscall(SYS_io_getevents, context, 1L, 1L, &event, NULL) == 1 && event.res == HALF);
    check_buffers();
  }
  churn_stop();
}

// A minimal io_uring with one request in flight.
static struct {
  int fd;
  struct io_uring_params params;
  char* queues;
  struct io_uring_sqe* request;
} ring;

static void ring_open(void) {
  ring.fd = syscall(SYS_io_uring_setup, 1, &ring.params);
  if (ring.fd < 0 || !(ring.params.features & IORING_FEAT_SINGLE_MMAP)) skip("io_uring is unavailable");
  ring.queues = mmap(NULL, PAGE, RW, MAP_SHARED, ring.fd, IORING_OFF_SQ_RING);
  ring.request = mmap(NULL, PAGE, RW, MAP_SHARED, ring.fd, IORING_OFF_SQES);
  REQUIRE(ring.queues != MAP_FAILED && ring.request != MAP_FAILED);
}

static void ring_transfer(int opcode, int flags, int fd, char* buffer, size_t n, size_t offset) {
  atomic_uint* tail = (void*)(ring.queues + ring.params.sq_off.tail);
  atomic_uint* head = (void*)(ring.queues + ring.params.cq_off.head);
  struct io_uring_cqe* results = (void*)(ring.queues + ring.params.cq_off.cqes);
  *ring.request = (struct io_uring_sqe){
      .opcode = opcode, .flags = flags, .fd = fd, .addr = (uintptr_t)buffer, .len = n, .off = offset};
  ++*tail;
  REQUIRE(syscall(SYS_io_uring_enter, ring.fd, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0L) == 1);
  int result = results[*head % ring.params.cq_entries].res;
  ++*head;
  if (result != (int)n) fail(HERE, "io_uring opcode %d returned %d, expected %zu", opcode, result, n);
}

// Odd slices are handed to the kernel's worker threads.
CASE(io_uring) {
  int fd = temp_file(0);
  ring_open();
  make_buffers();
  for (size_t i = 0, at = 0; i < DEPTH; i++, at += SLICE)
    ring_transfer(IORING_OP_WRITE, i % 2 ? IOSQE_ASYNC : 0, fd, from + at, SLICE, at);
  for (size_t i = 0, at = 0; i < DEPTH; i++, at += SLICE)
    ring_transfer(IORING_OP_READ, i % 2 ? IOSQE_ASYNC : 0, fd, to + at, SLICE, at);
  check_buffers();
}

// Registered buffers stay pinned. The kernel keeps using the same physical pages, and writes to them without
// marking any page table entry dirty.
static void use_registered_buffer(bool with_fork, bool ring_first) {
  size_t n = 2 * UNIT;
  int fd = temp_file(0);
  if (ring_first) ring_open();
  make_buffers();
  witness(from, HALF);
  witness(to, HALF);
  if (!ring_first) ring_open();
  if (syscall(SYS_io_uring_register, ring.fd, IORING_REGISTER_BUFFERS, &(struct iovec){to, n}, 1)) {
    REQUIRE(errno == ENOMEM);
    skip("RLIMIT_MEMLOCK is too low to register a buffer");
  }
  if (with_fork) {
    pid_t child = must_fork();
    if (child == 0) {
      CHECK(to, HALF, KEY(2));
      _exit(0);
    }
    CHECK_EXIT(child);
  }
  push_out();
  fill(to, n, KEY(3));
  ring_transfer(IORING_OP_WRITE_FIXED, 0, fd, to, n, 0);
  REQUIRE(pread(fd, from, n, 0) == (ssize_t)n);
  CHECK(from, n, KEY(3));

  fill(from, n, KEY(1));
  REQUIRE(pwrite(fd, from, HALF, 0) == HALF);
  push_out();
  CHECK(to, n, KEY(3));
  ring_transfer(IORING_OP_READ_FIXED, 0, fd, to, n, 0);
  REQUIRE(syscall(SYS_io_uring_register, ring.fd, IORING_UNREGISTER_BUFFERS, NULL, 0) == 0);
  REQUIRE(pread(fd, to + n, HALF - n, n) == (ssize_t)(HALF - n));
  check_buffers();
}

CASE(io_uring_registered) { use_registered_buffer(false, true); }
CASE(io_uring_registered_fork) { use_registered_buffer(true, true); }
CASE(late_io_uring) { use_registered_buffer(false, false); }

// Each pin lasts only as long as one read, and io_uring does not mark its pages dirty as it lets go.
CASE(io_uring_registered_briefly) {
  size_t n = 16 * PAGE;
  int fd = temp_file(0);
  make_buffers();
  witness(to, HALF);
  ring_open();
  REQUIRE(write(fd, from, HALF) == HALF);
  churn_start();
  for (size_t at = 0; at < HALF; at += n) {
    REQUIRE(syscall(SYS_io_uring_register, ring.fd, IORING_REGISTER_BUFFERS, &(struct iovec){to + at, n},
                    1) == 0);
    ring_transfer(IORING_OP_READ_FIXED, 0, fd, to + at, n, at);
    REQUIRE(syscall(SYS_io_uring_register, ring.fd, IORING_UNREGISTER_BUFFERS, NULL, 0) == 0);
  }
  churn_stop();
  check_buffers();
}

// Memory that was filled before anybody watched it may have huge pages. Here part of one is pinned.
CASE(pinned_huge_page) {
  make_buffers();
  char* p = (char*)inline_call(SYS_mmap, 0, 4 * MIB, RW, ANON, -1, 0);
  p += -(uintptr_t)p % (2 * MIB);
  inline_call(SYS_madvise, (long)p, 2 * MIB, MADV_HUGEPAGE, 0, 0, 0);
  fill(p, 2 * MIB, KEY(3));
  ring_open();
  REQUIRE(syscall(SYS_io_uring_register, ring.fd, IORING_REGISTER_BUFFERS, &(struct iovec){p, 16 * PAGE},
                  1) == 0);
  witness(to, HALF);
  push_out();
  CHECK(p, 2 * MIB, KEY(3));
  CHECK(from, HALF, KEY(1));
}

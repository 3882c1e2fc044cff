// Test data, verdicts, memory pressure and small process utilities.
#include "tests/semantics/harness.h"

#include <limits.h>
#include <stdarg.h>

// Avoids malloc and stdio locks: callers may be handlers or fork children.
void fail(const char* where, const char* format, ...) {
  char detail[384], line[512];
  va_list args;
  va_start(args, format);
  vsnprintf(detail, sizeof detail, format, args);
  va_end(args);
  snprintf(line, sizeof line, "FAIL %s: %s\n", where, detail);
  (void)!write(STDERR_FILENO, line, strlen(line));
  _exit(kFailed);
}

void skip(const char* why) {
  dprintf(STDERR_FILENO, "%s\n", why);
  _exit(kSkipped);
}

void documented_limit(const char* call) {
  dprintf(STDERR_FILENO, "documented limit: %s: %m\n", call);
  _exit(kDocumentedLimit);
}

uint64_t mix(uint64_t x) {
  x = (x + 1) * 0x9e3779b97f4a7c15;
  x = (x ^ x >> 32) * 0xd6e8feb86659fd93;
  return x ^ x >> 32;
}

// Stretches of four pages differ in how well they compress, and a quarter of them do not at all.
uint64_t word_at(uint64_t index) {
  const uint64_t repeats = index / 2048 % 4 * 2;
  return mix(index >> repeats << repeats);
}

static unsigned char byte_at(uint64_t key) {
  uint64_t word = word_at(key / 8);
  return ((unsigned char*)&word)[key % 8];
}

void fill(void* p, size_t n, uint64_t key) {
  unsigned char* bytes = p;
  size_t i = 0;
  for (; i < n && (key + i) % 8; i++) bytes[i] = byte_at(key + i);
  for (; i + 8 <= n; i += 8) {
    uint64_t word = word_at((key + i) / 8);
    memcpy(bytes + i, &word, 8);
  }
  for (; i < n; i++) bytes[i] = byte_at(key + i);
}

static size_t first_difference(const unsigned char* bytes, size_t n, uint64_t key) {
  size_t i = 0;
  for (; i < n && (key + i) % 8; i++)
    if (bytes[i] != byte_at(key + i)) return i;
  for (; i + 8 <= n; i += 8) {
    uint64_t word = word_at((key + i) / 8);
    if (memcmp(bytes + i, &word, 8) != 0) break;
  }
  while (i < n && bytes[i] == byte_at(key + i)) i++;
  return i;
}

static size_t leading_zeros(const unsigned char* bytes, size_t n) {
  static const char zeros[8];
  size_t i = 0;
  while (i + 8 <= n && memcmp(bytes + i, zeros, 8) == 0) i += 8;
  while (i < n && bytes[i] == 0) i++;
  return i;
}

static volatile char unwitnessed[kWitnessBytes] = {1, 1};
static volatile char* witnessed = unwitnessed;

__attribute__((constructor(101))) static void open_witness(void) {
  const char* path = getenv("SEMANTICS_WITNESS");
  int fd = path ? open(path, O_RDWR) : -1;
  if (fd < 0) return;
  witnessed = mmap(NULL, kWitnessBytes, RW, MAP_SHARED, fd, 0);
  REQUIRE(witnessed != MAP_FAILED && close(fd) == 0);
}

static bool is_partly_absent(const void* p, size_t n) {
  unsigned char present[256];
  size_t page = PAGE, end = ((size_t)p + n + page - 1) / page;
  for (size_t at = (size_t)p / page; at < end; at += sizeof present) {
    size_t count = end - at < sizeof present ? end - at : sizeof present;
    if (inline_call(SYS_mincore, at * page, count * page, (long)present, 0, 0, 0) != 0) return false;
    if (memchr(present, 0, count)) return true;
  }
  return false;
}

void require_resident(void* p, size_t n) {
  for (size_t at = 0; at < n; at += PAGE) {
    unsigned char resident;
    REQUIRE(mincore((char*)p + at, PAGE, &resident) == 0 && (resident & 1));
  }
}

void witness(const void* p, size_t n) {
  if (!witnessed[kOwnPageWasAbsent] && is_partly_absent(p, n)) witnessed[kOwnPageWasAbsent] = 1;
}

static void compare(const char* where, const void* p, size_t n, uint64_t key) {
  const unsigned char* bytes = p;
  size_t at = first_difference(bytes, n, key);
  if (at < n)
    fail(where, "byte %zu of %zu (%p) is %02x, expected %02x; %zu zero bytes start there", at, n,
         (const void*)(bytes + at), bytes[at], byte_at(key + at), leading_zeros(bytes + at, n - at));
}

void check_data(const char* where, const void* p, size_t n, uint64_t key) {
  witness(p, n);
  compare(where, p, n, key);
}

void check_zero(const char* where, const void* p, size_t n) {
  const unsigned char* bytes = p;
  size_t at = leading_zeros(bytes, n);
  if (at < n)
    fail(where, "byte %zu of %zu (%p) is %02x, expected 00", at, n, (const void*)(bytes + at), bytes[at]);
}

char* filled_heap(size_t n, uint64_t key) {
  char* p = malloc(n);
  REQUIRE(p);
  fill(p, n, key);
  return p;
}

char* filled_map(size_t n, uint64_t key) {
  char* p = mmap(NULL, n, RW, ANON, -1, 0);
  REQUIRE(p != MAP_FAILED);
  fill(p, n, key);
  return p;
}

#define BALLAST (64 * UNIT)
#define BALLAST_KEY(sweep) KEY((1 << 27) + (sweep))

struct ballast {
  char* data;
  atomic_uint sweeps;
};

static void sweep(struct ballast* b) {
  unsigned done = b->sweeps;
  witnessed[kUsedBallast] = 1;
  if (!b->data) b->data = filled_heap(BALLAST, BALLAST_KEY(done));
  for (size_t at = 0; at < BALLAST; at += UNIT) {
    compare(HERE, b->data + at, UNIT, BALLAST_KEY(done) + at);
    fill(b->data + at, UNIT, BALLAST_KEY(done + 1) + at);
  }
  b->sweeps++;
}

void push_out(void) {
  static struct ballast ballast;
  sweep(&ballast);
}

void push_out_some_of(const void* p, size_t n) {
  for (int sweeps = 0; sweeps < 60 && (sweeps == 0 || !is_partly_absent(p, n)); sweeps++) {
    usleep(25000);
    push_out();
  }
}

static struct ballast churn_ballast;
static pthread_t churn_thread;
static atomic_bool churn_wanted;

bool churned_enough(void) { return churn_ballast.sweeps >= 2; }

static void* churn(void* unused) {
  while (churn_wanted || !churned_enough()) sweep(&churn_ballast);
  return unused;
}

void churn_start(void) {
  churn_wanted = true;
  churn_thread = start_thread(churn, NULL);
}

void churn_stop(void) {
  churn_wanted = false;
  join_thread(churn_thread);
}

long inline_call(long number, long a, long b, long c, long d, long e, long f) {
#ifdef __aarch64__
  register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
  register long x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = f;
  __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
  return x0;
#else
  register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                   : "rcx", "r11", "memory");
  return number;
#endif
}

pthread_t start_thread(void* (*run)(void*), void* arg) {
  pthread_t thread;
  REQUIRE((errno = pthread_create(&thread, NULL, run, arg)) == 0);
  return thread;
}

void join_thread(pthread_t thread) { REQUIRE((errno = pthread_join(thread, NULL)) == 0); }

pid_t must_fork(void) {
  pid_t child = fork();
  REQUIRE(child >= 0);
  return child;
}

pid_t start_role(const char* option, int input, int output) {
  const char* path = self_path();
  pid_t child = must_fork();
  if (child == 0) {
    REQUIRE(dup2(input, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0);
    REQUIRE(execl(path, path, option, (char*)NULL) == 0);
  }
  return child;
}

void check_exit(const char* where, pid_t child) {
  int status;
  if (waitpid(child, &status, 0) != child) fail(where, "waitpid: %m");
  if (WIFSIGNALED(status)) fail(where, "child was killed by signal %d", WTERMSIG(status));
  if (WEXITSTATUS(status) != 0) fail(where, "child exited with %d", WEXITSTATUS(status));
}

void check_killed(const char* where, pid_t child, int signal) {
  int status;
  if (waitpid(child, &status, 0) != child) fail(where, "waitpid: %m");
  if (!WIFSIGNALED(status) || WTERMSIG(status) != signal)
    fail(where, "child ended with wait status %#x, not by signal %d", status, signal);
}

void on_signal(int signal, void (*handler)(int, siginfo_t*, void*), int flags) {
  struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
  REQUIRE(sigaction(signal, &action, NULL) == 0);
}

void post(int fd) { REQUIRE(write(fd, "", 1) == 1); }

void await(int fd) {
  char byte;
  if (read(fd, &byte, 1) != 1) fail(HERE, "the other process ended without reporting success");
}

int temp_file(int flags) {
  const char* dir = getenv("TMPDIR");
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/semantics.XXXXXX", dir ? dir : "/var/tmp");
  int fd = mkstemp(path);
  REQUIRE(fd >= 0 && unlink(path) == 0);
  if (fcntl(fd, F_SETFL, flags) == 0) return fd;
  // In the guest there is only tmpfs, which has O_DIRECT from Linux 6.6, and a blank disk.
  const char* disk = getenv("SCRATCH_DISK");
  if (!disk) skip("the temporary directory does not support the open flags");
  REQUIRE(close(fd) == 0 && (fd = open(disk, O_RDWR | flags)) >= 0);
  return fd;
}

const char* self_path(void) {
  static char path[PATH_MAX];
  REQUIRE(readlink("/proc/thread-self/exe", path, sizeof path - 1) > 0);
  return path;
}

const char* beside_self(const char* name) {
  static char path[PATH_MAX];
  const char* self = self_path();
  snprintf(path, sizeof path, "%.*s/%s", (int)(strrchr(self, '/') - self), self, name);
  return path;
}

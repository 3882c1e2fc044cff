// What the cases share. They know nothing of farheap: each checks that memory behaves as Linux and libc
// promise. Any thread may call these, but only one may call push_out().
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/semantics/verdict.h"

#define PAGE ((size_t)sysconf(_SC_PAGESIZE))
#define MIB ((size_t)1 << 20)
// Sizes are in units that the build may shrink. The cases expect a local limit of 32 units.
#define UNIT ((size_t)UNIT_KIB << 10)
#define BIG (128 * UNIT)
#define RW (PROT_READ | PROT_WRITE)
#define ANON (MAP_PRIVATE | MAP_ANONYMOUS)
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

// CASE(name) { ... } defines a case. It passes by returning.
#define CASE(name)                                                                                           \
  static void case_##name(void);                                                                             \
  __attribute__((constructor)) static void add_##name(void) { add_case(__FILE_NAME__, #name, case_##name); } \
  static void case_##name(void)
void add_case(const char* file, const char* name, void (*run)(void));

// ROLE(name) { ... } is what "semantics --name" runs in an exec'd copy.
#define ROLE(name)                                                 \
  static void role_##name(void);                                   \
  __attribute__((constructor)) static void add_role_##name(void) { \
    add_case(__FILE_NAME__, "--" #name, role_##name);              \
  }                                                                \
  static void role_##name(void)

#define STRINGIFY_(x) #x
#define STRINGIFY(x) STRINGIFY_(x)
#define HERE __FILE__ ":" STRINGIFY(__LINE__)
#define REQUIRE(ok) ((ok) ? (void)0 : fail(HERE, "%s (errno: %m)", #ok))
_Noreturn void fail(const char* where, const char* format, ...) __attribute__((format(printf, 2, 3)));
_Noreturn void skip(const char* why);
// The kernel refused `call` with an error, as the manual says that it may on far memory.
_Noreturn void documented_limit(const char* call);

// Test data is one endless pseudo-random byte stream and a key is a position in it: after fill(p, n, key), p
// + i holds the data of key + i.
#define KEY(n) ((uint64_t)(n) << 36)
uint64_t mix(uint64_t x);
// What `fill` writes where its key is eight times `index`.
uint64_t word_at(uint64_t index);
void fill(void* p, size_t n, uint64_t key);
void check_data(const char* where, const void* p, size_t n, uint64_t key);
void check_zero(const char* where, const void* p, size_t n);
#define CHECK(p, n, key) check_data(HERE, p, n, key)
#define CHECK_ZERO(p, n) check_zero(HERE, p, n)
// Tells whoever judges the run if some of this memory, all written before, is absent. CHECK does so too.
void witness(const void* p, size_t n);
void require_resident(void* p, size_t n);
char* filled_heap(size_t n, uint64_t key);
char* filled_map(size_t n, uint64_t key);

// Memory pressure: sweep a separate, self-checking buffer once, or keep sweeping it on a thread.
// churn_stop() waits for two whole sweeps.
void push_out(void);
// For memory that is only found after a while. It gives up in the end, as it must without farheap.
void push_out_some_of(const void* p, size_t n);
void churn_start(void);
bool churned_enough(void);
void churn_stop(void);

// A system call that no wrapper can see, as Go makes them. A failure is a negative errno.
long inline_call(long number, long a, long b, long c, long d, long e, long f);

pthread_t start_thread(void* (*run)(void*), void* arg);
void join_thread(pthread_t thread);
pid_t must_fork(void);
// Starts a fresh copy of this program in a ROLE, with the given stdin and stdout.
pid_t start_role(const char* option, int input, int output);
void check_exit(const char* where, pid_t child);
#define CHECK_EXIT(child) check_exit(HERE, child)
void check_killed(const char* where, pid_t child, int signal);
#define CHECK_KILLED(child, signal) check_killed(HERE, child, signal)
void on_signal(int signal, void (*handler)(int, siginfo_t*, void*), int flags);
// One-byte handshakes over a pipe; await() fails if the peer has died.
void post(int fd);
void await(int fd);
// An already unlinked file in $TMPDIR (default /var/tmp).
int temp_file(int flags);
const char* self_path(void);
const char* beside_self(const char* name);

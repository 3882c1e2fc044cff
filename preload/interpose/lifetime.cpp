// The start of a process, and its end by exit or exec, and the programs that it starts.
#include <alloca.h>
#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "preload/attach/environment.h"
#include "preload/attach/runtime.h"
#include "preload/base/next.h"
#include "preload/base/raw.h"
#include "preload/heap/allocator.h"
#include "preload/interpose/fork.h"

extern "C" int __cxa_atexit(void (*handler)(void*), void* argument, void* library);
extern "C" int __cxa_at_quick_exit(void (*handler)(void*), void* library);

namespace farheap {
namespace {

using environment::Strings;

void on_quick_exit(void* /*unused*/) { runtime::leave(true); }

void on_exit(void* /*unused*/) {
  // libc would flush its streams next, and that may take long and much memory.
  if (runtime::is_attached()) fcloseall();
  runtime::leave(true);
}

[[gnu::constructor]] void on_load() {
  const KeptErrno kept;
  allocator::is_ours();
  find_next_symbols();
  register_fork_handlers();
  runtime::configure();
  // Registered before the dynamic linker's own handler, these run after every destructor.
  __cxa_atexit(on_exit, nullptr, nullptr);
  __cxa_at_quick_exit(on_quick_exit, nullptr);
}

[[noreturn]] void exit_now(int status) {
  runtime::leave(true);
  for (;;) raw::call(SYS_exit_group, status);
}

// A core is dumped in the working directory.
int after_moving(int result) {
  if (result == 0) runtime::call({Call::Kind::kNoteDirectory});
  return result;
}

// Calls `start(variables)` with what a child needs in order to be paged.
template <typename Start>
auto with_library(Strings given, Start start) {
  const Configuration* const configuration = runtime::configuration();
  const std::size_t words =
      configuration != nullptr ? environment::words_to_complete(*configuration, given) : 0;
  if (words == 0) return start(given);
  return start(environment::complete(*configuration, given,
                                     {static_cast<char**>(alloca(words * sizeof(char*))), words}));
}

// For the calls that libc makes with `environ`, which another thread may go on reading afterwards.
template <typename Start>
auto with_library_in_environ(Start start) {
  static constinit std::atomic<char**> spare{nullptr};
  const Configuration* const configuration = runtime::configuration();
  char** const given = environ;
  const std::size_t words =
      configuration != nullptr ? environment::words_to_complete(*configuration, given) : 0;
  auto** const room = static_cast<char**>(words > 0 ? std::malloc(words * sizeof(char*)) : nullptr);
  if (room == nullptr) return start();
  environ = const_cast<char**>(environment::complete(*configuration, given, {room, words}));
  const auto result = start();
  const KeptErrno kept;
  if (environ != room) return result;
  environ = given;
  std::free(spare.exchange(room));
  return result;
}

// `path` is null where it is not known.
template <typename Exec>
int around_exec(const char* path, Strings variables, Exec exec) {
  // Programs that search for a command try many paths, and the helper should stop only for the one that is
  // there.
  if (runtime::is_attached() && (path == nullptr || raw::access(path, X_OK) == 0)) runtime::leave(true);
  const int result = with_library(variables, exec);
  runtime::stay();
  return result;
}

int exec_path(const char* path, Strings arguments, Strings variables) {
  return around_exec(path, variables,
                     [&](Strings all) { return FARHEAP_NEXT(execve)(path, arguments, all); });
}

int exec_searching(const char* name, Strings arguments, Strings variables) {
  return around_exec(std::strchr(name, '/') != nullptr ? name : nullptr, variables,
                     [&](Strings all) { return FARHEAP_NEXT(execvpe)(name, arguments, all); });
}

// Gathers the arguments of the execl family on the stack, since a child of vfork must not allocate.
int exec_list(int (*exec)(const char*, Strings, Strings), const char* path, char* first, va_list rest,
              bool has_environment) {
  va_list counting;
  va_copy(counting, rest);
  std::size_t count = 1;
  for (const char* argument = first; argument != nullptr; argument = va_arg(counting, char*)) ++count;
  va_end(counting);
  auto** arguments = static_cast<char**>(alloca(count * sizeof(char*)));
  for (std::size_t i = 0; i < count; ++i) arguments[i] = i == 0 ? first : va_arg(rest, char*);
  return exec(path, arguments, has_environment ? va_arg(rest, Strings) : environ);
}

}  // namespace

FARHEAP_EXPORT(void, _exit, int status) { exit_now(status); }
FARHEAP_EXPORT(void, _Exit, int status) { exit_now(status); }

FARHEAP_EXPORT(int, chdir, const char* path) { return after_moving(FARHEAP_NEXT(chdir)(path)); }
FARHEAP_EXPORT(int, fchdir, int directory) { return after_moving(FARHEAP_NEXT(fchdir)(directory)); }

FARHEAP_EXPORT(int, execve, const char* path, Strings arguments, Strings variables) {
  return exec_path(path, arguments, variables);
}
FARHEAP_EXPORT(int, execv, const char* path, Strings arguments) {
  return exec_path(path, arguments, environ);
}
FARHEAP_EXPORT(int, execvpe, const char* name, Strings arguments, Strings variables) {
  return exec_searching(name, arguments, variables);
}
FARHEAP_EXPORT(int, execvp, const char* name, Strings arguments) {
  return exec_searching(name, arguments, environ);
}

FARHEAP_EXPORT(int, fexecve, int file, Strings arguments, Strings variables) {
  return around_exec(nullptr, variables,
                     [&](Strings all) { return FARHEAP_NEXT(fexecve)(file, arguments, all); });
}

FARHEAP_EXPORT(int, execveat, int directory, const char* path, Strings arguments, Strings variables,
               int flags) {
  return around_exec(nullptr, variables, [&](Strings all) {
    return FARHEAP_NEXT(execveat)(directory, path, arguments, all, flags);
  });
}

#define FARHEAP_WRAP_SPAWN(name)                                                                          \
  FARHEAP_EXPORT(int, name, pid_t* child, const char* path, const posix_spawn_file_actions_t* actions,    \
                 const posix_spawnattr_t* attributes, Strings arguments, Strings variables) {             \
    const auto spawn = FARHEAP_NEXT(name);                                                                \
    return with_library(                                                                                  \
        variables, [&](Strings all) { return spawn(child, path, actions, attributes, arguments, all); }); \
  }

FARHEAP_WRAP_SPAWN(posix_spawn)
FARHEAP_WRAP_SPAWN(posix_spawnp)

FARHEAP_EXPORT(int, system, const char* command) {
  return with_library_in_environ([&] { return FARHEAP_NEXT(system)(command); });
}

FARHEAP_EXPORT(FILE*, popen, const char* command, const char* mode) {
  return with_library_in_environ([&] { return FARHEAP_NEXT(popen)(command, mode); });
}

#define FARHEAP_WRAP_EXEC_LIST(name, exec, has_environment)                 \
  FARHEAP_EXPORT(int, name, const char* path, char* first, ...) {           \
    va_list rest;                                                           \
    va_start(rest, first);                                                  \
    const int result = exec_list(exec, path, first, rest, has_environment); \
    va_end(rest);                                                           \
    return result;                                                          \
  }

FARHEAP_WRAP_EXEC_LIST(execl, exec_path, false)
FARHEAP_WRAP_EXEC_LIST(execle, exec_path, true)
FARHEAP_WRAP_EXEC_LIST(execlp, exec_searching, false)

}  // namespace farheap

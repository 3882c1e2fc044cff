// The start of a process, and its end by exit or exec.
#include <alloca.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstdarg>
#include <cstring>

#include "preload/guest/next.h"
#include "preload/guest/raw.h"
#include "preload/libc/fork.h"
#include "preload/runtime/runtime.h"

extern "C" int __cxa_atexit(void (*handler)(void*), void* argument, void* library);
extern "C" int __cxa_at_quick_exit(void (*handler)(void*), void* library);

namespace farheap {
namespace {

using Strings = char* const*;

// Paging goes on afterwards: libc has yet to flush its streams.
void on_exit(void* /*unused*/) { runtime::leave(true); }

[[gnu::constructor]] void on_load() {
  const KeptErrno kept;
  find_next_symbols();
  register_fork_handlers();
  runtime::configure();
  // Registered before the dynamic linker's own handler, these run after every destructor.
  __cxa_atexit(on_exit, nullptr, nullptr);
  __cxa_at_quick_exit(on_exit, nullptr);
}

[[noreturn]] void exit_now(int status) {
  runtime::leave(true);
  for (;;) raw::call(SYS_exit_group, status);
}

// `path` is null where it is not known.
template <typename Exec>
int around_exec(const char* path, Exec exec) {
  // Programs that search for a command try many paths, and the report should come once.
  if (runtime::is_paging()) runtime::leave(path == nullptr || raw::call(SYS_access, path, X_OK) == 0);
  const int result = exec();
  runtime::stay();
  return result;
}

int exec_path(const char* path, Strings arguments, Strings environment) {
  return around_exec(path, [&] { return FARHEAP_NEXT(execve)(path, arguments, environment); });
}

int exec_searching(const char* name, Strings arguments, Strings environment) {
  return around_exec(std::strchr(name, '/') != nullptr ? name : nullptr,
                     [&] { return FARHEAP_NEXT(execvpe)(name, arguments, environment); });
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

FARHEAP_EXPORT(int, execve, const char* path, Strings arguments, Strings environment) {
  return exec_path(path, arguments, environment);
}
FARHEAP_EXPORT(int, execv, const char* path, Strings arguments) {
  return exec_path(path, arguments, environ);
}
FARHEAP_EXPORT(int, execvpe, const char* name, Strings arguments, Strings environment) {
  return exec_searching(name, arguments, environment);
}
FARHEAP_EXPORT(int, execvp, const char* name, Strings arguments) {
  return exec_searching(name, arguments, environ);
}

FARHEAP_EXPORT(int, fexecve, int file, Strings arguments, Strings environment) {
  return around_exec(nullptr, [&] { return FARHEAP_NEXT(fexecve)(file, arguments, environment); });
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

// A thread with a name, a stack of a chosen size and every signal blocked. Unlike std::thread, it reports a
// failure to start. One thread at a time calls it.
#pragma once

#include <pthread.h>

#include <csignal>
#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "transport/os/system_error.h"

namespace farheap {

class Thread {
 public:
  Thread() = default;
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;
  ~Thread() { join(); }

  // `name` has at most 15 characters.
  Status start(const char* name, std::size_t stack_bytes, std::function<void()> body) {
    CHECK(!started());
    body_ = std::move(body);
    pthread_attr_t attributes;
    ::pthread_attr_init(&attributes);
    ::pthread_attr_setstacksize(&attributes, stack_bytes);
    sigset_t all;
    sigset_t before;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t handle{};
    const int error = ::pthread_create(&handle, &attributes, &run, this);
    ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
    ::pthread_attr_destroy(&attributes);
    errno = error;
    if (error != 0) return system_failure(std::string("start the thread ") + name);
    ::pthread_setname_np(handle, name);
    handle_ = handle;
    return {};
  }

  bool started() const { return handle_.has_value(); }

  void set_cores(const cpu_set_t& cores) {
    if (handle_) ::pthread_setaffinity_np(*handle_, sizeof cores, &cores);
  }

  void join() {
    if (handle_) ::pthread_join(*handle_, nullptr);
    handle_.reset();
  }

 private:
  static void* run(void* self) {
    static_cast<Thread*>(self)->body_();
    return nullptr;
  }

  std::function<void()> body_;
  std::optional<pthread_t> handle_;
};

}  // namespace farheap

// A thread of ours, which libc has equipped but does not count as the program's.
//
// Starting a pthread calls the program's malloc and takes libc's locks, and neither is possible in the
// child of `_Fork` or inside that malloc. So `prepare` has libc build the thread's control block and TLS
// once, and `start` puts a kernel thread on them by itself, again in each fork child. libc believes the
// thread to be ending: it neither waits for it when the program's last thread exits nor sends it the
// signal for `setuid`.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <ctime>

namespace farheap {

class OwnThread {
 public:
  using Body = void (*)(void* argument);

  // Once. False if the thread or its stack cannot be had.
  bool prepare();

  // The thread shares the caller's descriptor table, credentials and signal mask. `name` must last.
  bool start(const char* name, Body body, void* argument);
  // Waits until the body has returned. The thread may then be started again.
  void join() const;

  pid_t id() const { return id_; }
  clockid_t cpu_clock() const;

 private:
  static void* record_control_block(void* self);
  static int enter(void* self);

  void* control_block_ = nullptr;
  pid_t* libc_id_ = nullptr;  // Where libc keeps the thread's id.
  std::byte* stack_top_ = nullptr;
  pid_t id_ = 0;
  const char* name_ = nullptr;
  Body body_ = nullptr;
  void* argument_ = nullptr;
};

}  // namespace farheap

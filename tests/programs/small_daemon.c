// A program with as little memory as a small daemon has. With an argument it locks all of it, under the usual
// limit.
#include <linux/capability.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

static void* do_nothing(void* unused) { return unused; }

static int lock_all(void) {
  struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
  struct __user_cap_data_struct sets[2];
  if (syscall(SYS_capget, &header, sets) != 0) return -1;
  sets[0].effective &= ~CAP_TO_MASK(CAP_IPC_LOCK);
  return syscall(SYS_capset, &header, sets) ||
         setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){8 << 20, 8 << 20}) || mlockall(MCL_CURRENT | MCL_FUTURE);
}

int main(int argc, char** argv) {
  pthread_attr_t small;
  pthread_t thread;
  if (pthread_attr_init(&small) || pthread_attr_setstacksize(&small, 1 << 16) ||
      pthread_create(&thread, &small, do_nothing, NULL) || pthread_join(thread, NULL) ||
      (argc > 1 && lock_all()))
    return perror(argv[0]), 1;
  for (size_t bytes = 1; bytes < 20000; bytes++) {
    void* volatile block = malloc(bytes);
    if (!block) return perror("malloc"), 1;
    free(block);
  }
  return 0;
}

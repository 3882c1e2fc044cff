// A library that registers fork handlers as it is loaded.
#include <pthread.h>

int handler_calls;

static void count_call(void) { handler_calls++; }

__attribute__((constructor)) static void register_handlers(void) {
  pthread_atfork(count_call, count_call, count_call);
}

/* farheap for programs that know about it: hints about the heap, and direct instructions on regions that
 * processes share. Build with `pkg-config --cflags --libs farheap`; api.md is the manual.
 *
 * Any thread may give hints. One thread at a time may use a queue. A function that can fail returns a
 * negative farheap_error, and farheap_message then says what failed. */
#ifndef FARHEAP_H
#define FARHEAP_H

#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Errors */

enum farheap_error {
  FARHEAP_OK = 0,
  FARHEAP_INVALID = -1,      /* A bad argument or instruction. */
  FARHEAP_SYSTEM = -2,       /* This host refused. */
  FARHEAP_UNREACHABLE = -3,  /* No connection could be made. */
  FARHEAP_DISCONNECTED = -4, /* The connection broke. */
  FARHEAP_TIMED_OUT = -5,
  FARHEAP_PROTOCOL = -6, /* The peer is not a node of this version. */
  FARHEAP_DENIED = -7,   /* A wrong key or user, or a change to a read-only region. */
  FARHEAP_OUT_OF_RANGE = -8,
  FARHEAP_NOT_FOUND = -9,
  FARHEAP_EXISTS = -10,
  FARHEAP_NO_ROOM = -11,     /* The node's capacity or quota. */
  FARHEAP_BUSY = -12,        /* Instructions are unfinished, or a stated limit is reached. */
  FARHEAP_UNSUPPORTED = -13, /* For one, an atomic by the route that the region does not take. */
  FARHEAP_QUEUE_FULL = -14,
  FARHEAP_CANCELLED = -15, /* It was behind a fence, and a WAIT before the fence timed out. */
  FARHEAP_INHERITED = -16  /* The queue belongs to the process that forked this one. */
};

/* The cause of this thread's latest failure. Valid until its next one. */
const char* farheap_message(void);
/* A few fixed words for an error. */
const char* farheap_describe(int error);

/* Hints. They never change what memory holds, take any address, and do nothing without the preload. */

/* Start to bring pages in, and return at once. */
void farheap_prefetch(const void* address, size_t bytes);
void farheap_prefetch_list(const void* const* addresses, size_t count);
/* Starts to send away the pages that lie wholly inside the range. */
void farheap_evict(const void* address, size_t bytes);
/* Brings pages in, and keeps them local until they are unpinned. Pins do not nest. */
void farheap_pin(const void* address, size_t bytes);
void farheap_unpin(const void* address, size_t bytes);
/* 0 if any page of the range has been sent away, else 1. */
int farheap_is_resident(const void* address, size_t bytes);

struct farheap_statistics {
  uint64_t local_limit_bytes;
  uint64_t local_bytes;
  uint64_t local_peak_bytes;
  uint64_t remote_bytes;
  uint64_t remote_peak_bytes;
  uint64_t faults;       /* On absent pages. */
  uint64_t major_faults; /* Those that waited for a node. */
  uint64_t pages_fetched;
  uint64_t pages_prefetched;
  uint64_t pages_evicted;
  uint64_t pages_written;
  uint64_t stall_ns;
};

/* 1 if this process has a pager. Otherwise 0, and every figure is zero. */
int farheap_read_statistics(struct farheap_statistics* statistics);

/* Queues. Each is a connection to one node. */

struct farheap_queue;

#define FARHEAP_FOREVER (-1) /* For the timeout of a WAIT and of farheap_wait. */

struct farheap_queue_options {
  const char* key_file; /* NULL for $FARHEAP_KEY_FILE, if that is set. */
  int timeout_ms;       /* How long the node may take to answer. 0 for $FARHEAP_TIMEOUT, or 60 s. */
};

/* `url` may be NULL for the first node in $FARHEAP_REMOTE, and `options` for the defaults. */
int farheap_queue_open(const char* url, const struct farheap_queue_options* options,
                       struct farheap_queue** queue);
/* Abandons what is unfinished, closes the queue's regions and unregisters its buffers. Takes NULL. */
void farheap_queue_close(struct farheap_queue* queue);

struct farheap_queue_info {
  uint64_t depth;         /* Most instructions that are posted and not yet collected. */
  uint64_t max_segments;  /* In one GATHER or SCATTER. */
  uint64_t max_bytes;     /* In one instruction. */
  uint64_t instructions;  /* Posted so far. */
  uint64_t work_requests; /* What they became: verbs work requests, frames or copies. */
  uint64_t doorbells;     /* Posts to the device, or sends. */
};

int farheap_queue_inspect(struct farheap_queue* queue, struct farheap_queue_info* info);

/* Instructions may name only registered memory, which must be writable. Ranges may not overlap. */
int farheap_register(struct farheap_queue* queue, void* buffer, size_t bytes);
int farheap_unregister(struct farheap_queue* queue, void* buffer);

/* Regions: named memory on the node, which starts as zeros. */

enum farheap_region_flag {
  FARHEAP_CREATE = 1 << 0,    /* If it does not exist. */
  FARHEAP_EXCLUSIVE = 1 << 1, /* With FARHEAP_CREATE: fail if it does. */
  FARHEAP_READ_ONLY = 1 << 2,
  /* The rest count only if the region is created. */
  FARHEAP_KEEP = 1 << 3,        /* Until it is removed, rather than until its last user closes it. */
  FARHEAP_CPU_ATOMICS = 1 << 4, /* It takes atomics from shm and tcp queues, */
  FARHEAP_NIC_ATOMICS = 1 << 5  /* or from rdma queues. By default, from queues like its creator's. */
};

struct farheap_region {
  uint64_t id; /* What instructions on this queue call it. Never 0. */
  uint64_t bytes;
  int created; /* By this call. */
  int atomics; /* FARHEAP_CPU_ATOMICS or FARHEAP_NIC_ATOMICS. */
};

/* `bytes` is the size of a new region, and the least size of an existing one. */
int farheap_region_open(struct farheap_queue* queue, const char* name, uint64_t bytes, unsigned flags,
                        struct farheap_region* region);
int farheap_region_close(struct farheap_queue* queue, uint64_t id);
/* Removes the name. Whoever has the region open keeps it. */
int farheap_region_remove(struct farheap_queue* queue, const char* name);

/* Instructions */

enum farheap_opcode {
  FARHEAP_READ = 1,     /* From the region into `buffer`. */
  FARHEAP_WRITE,        /* From `buffer` into the region. */
  FARHEAP_GATHER,       /* From `segments` into one range of the region. */
  FARHEAP_SCATTER,      /* From one range of the region into `segments`. */
  FARHEAP_COMPARE_SWAP, /* Stores `operand` in an aligned 64-bit word, if that holds `expected`. */
  FARHEAP_FETCH_ADD,    /* Adds `operand` to one. */
  FARHEAP_FENCE,        /* Nothing later starts until everything earlier has finished. */
  FARHEAP_NOTIFY,       /* Adds 1 to a counter, which is an aligned 64-bit word, and wakes its waiters. */
  FARHEAP_WAIT          /* Finishes once the counter has reached `operand`. */
};

enum farheap_mark {
  FARHEAP_UNMARKED = 0, /* Its completion may be held back, to come with others. */
  FARHEAP_URGENT,       /* Overtakes all that are not Urgent, and is announced at once. */
  FARHEAP_BARRIER       /* Ends a batch: announced at once, with everything before it. */
};

struct farheap_instruction {
  int opcode;
  int mark;
  uint64_t region; /* An id. */
  uint64_t offset;
  void* buffer;
  size_t bytes;
  const struct iovec* segments; /* The list is copied when it is posted. */
  size_t segment_count;
  uint64_t operand;
  uint64_t expected;
  int timeout_ms; /* Of a WAIT. 0 for the queue's timeout. */
  uint64_t tag;   /* Returned in the completion. */
};

struct farheap_completion {
  uint64_t tag;
  uint64_t value; /* The word before an atomic. The count after a NOTIFY, or as a WAIT last saw it. */
  int error;
};

/* Posts the whole batch, or fails and posts none of it. Each instruction then completes exactly once, and
 * borrows its buffers until that completion is collected. */
int farheap_post(struct farheap_queue* queue, const struct farheap_instruction* batch, size_t count);

/* Both make progress, collect up to `capacity` completions, and return how many. farheap_poll never blocks.
 * farheap_wait returns 0 only at its timeout, or if nothing is outstanding. */
int farheap_poll(struct farheap_queue* queue, struct farheap_completion* completions, size_t capacity);
int farheap_wait(struct farheap_queue* queue, struct farheap_completion* completions, size_t capacity,
                 int timeout_ms);

/* On a queue with nothing outstanding: posts the batch, waits for all of it, and returns the first error.
 * `values` is NULL, or gets the value of each instruction. */
int farheap_execute(struct farheap_queue* queue, const struct farheap_instruction* batch, size_t count,
                    uint64_t* values);

/* A descriptor for epoll, which is readable whenever farheap_poll should be called. It stays the queue's. */
int farheap_queue_descriptor(struct farheap_queue* queue);

#ifdef __cplusplus
}
#endif

#endif

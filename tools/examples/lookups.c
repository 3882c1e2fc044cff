/* Random lookups in a large table. With hints, the pages of the next batch travel while this one is read.
 *
 * usage: farheap run --local 128M -- lookups TABLE_MIB LOOKUPS plain|hinted */
#include <farheap.h>
#include <inttypes.h>
#include <string.h>

#include "example.h"

enum { kBatch = 256 };

static uint64_t* table;
static size_t entries;

static size_t entry_for(uint64_t lookup) { return mix(~lookup) % entries; }

static void announce_batch(uint64_t first) {
  const void* addresses[kBatch];
  for (size_t i = 0; i < kBatch; ++i) addresses[i] = &table[entry_for(first + i)];
  farheap_prefetch_list(addresses, kBatch);
}

static uint64_t look_up(uint64_t lookups, int hinted) {
  uint64_t sum = 0;
  if (hinted) announce_batch(0);
  for (uint64_t lookup = 0; lookup < lookups; ++lookup) {
    if (hinted && lookup % kBatch == 0) announce_batch(lookup + kBatch);
    const size_t entry = entry_for(lookup);
    if (table[entry] != mix(entry)) die("the table holds a wrong value");
    sum += table[entry];
  }
  return sum;
}

int main(int argc, char** argv) {
  if (argc != 4 || (strcmp(argv[3], "plain") != 0 && strcmp(argv[3], "hinted") != 0)) {
    die("usage: lookups TABLE_MIB LOOKUPS plain|hinted");
  }
  entries = ((size_t)number(argv[1], 1, 1 << 24) << 20) / sizeof *table;
  const uint64_t lookups = number(argv[2], 1, 1000000000);
  table = allocate(entries * sizeof *table);
  for (size_t entry = 0; entry < entries; ++entry) table[entry] = mix(entry);

  struct farheap_statistics before;
  struct farheap_statistics after;
  farheap_read_statistics(&before);
  const double start = seconds_now();
  const uint64_t sum = look_up(lookups, strcmp(argv[3], "hinted") == 0);
  const double seconds = seconds_now() - start;
  farheap_read_statistics(&after);

  printf("sum %016" PRIx64 "\nseconds %.3f\nmajor_faults %" PRIu64 "\npages_prefetched %" PRIu64 "\n", sum,
         seconds, after.major_faults - before.major_faults, after.pages_prefetched - before.pages_prefetched);
  free(table);
  return 0;
}

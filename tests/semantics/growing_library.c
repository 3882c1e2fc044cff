// A library that allocates more than the local limit as it is loaded.
#include <stdlib.h>
#include <string.h>

const size_t block_bytes = (size_t)64 << 20;
unsigned char* block;

__attribute__((constructor)) static void grow(void) {
  block = malloc(block_bytes);
  if (block) memset(block, 1, block_bytes);
}

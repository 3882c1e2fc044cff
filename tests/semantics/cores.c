// A crash, and what a debugger then finds in its core.
#include <elf.h>

#include "tests/semantics/harness.h"

static void fill_and_crash(bool moves_by_inline_call) {
  char* p = filled_heap(BIG, KEY(1));
  REQUIRE(dprintf(STDOUT_FILENO, "%p", (void*)p) > 0);
  REQUIRE(setrlimit(RLIMIT_CORE, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}) == 0);
  churn_start();
  CHECK(p, BIG / 2, KEY(1));
  REQUIRE((moves_by_inline_call ? inline_call(SYS_chdir, (long)"work", 0, 0, 0, 0, 0) : chdir("work")) == 0);
  abort();
}

ROLE(crash) { fill_and_crash(false); }
ROLE(crash_out_of_sight) { fill_and_crash(true); }

// The core is standard input, and $ADDRESS is what the crash printed.
ROLE(check_core) {
  const uint64_t address = strtoull(getenv("ADDRESS"), NULL, 0);
  char* data = malloc(BIG);
  Elf64_Ehdr header;
  REQUIRE(data && read(STDIN_FILENO, &header, sizeof header) == sizeof header);
  REQUIRE(memcmp(header.e_ident, ELFMAG, SELFMAG) == 0);
  for (size_t i = 0; i < header.e_phnum; i++) {
    Elf64_Phdr load;
    REQUIRE(read(STDIN_FILENO, &load, sizeof load) == sizeof load);
    if (load.p_type != PT_LOAD || address - load.p_vaddr >= load.p_filesz) continue;
    REQUIRE(pread(STDIN_FILENO, data, BIG, load.p_offset + address - load.p_vaddr) == BIG);
    CHECK(data, BIG, KEY(1));
    free(data);
    return;
  }
  fail(HERE, "the core has no segment at %#lx", address);
}

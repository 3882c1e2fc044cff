// Usage: semantics --list | semantics CASE
// The list names each case as GROUP/CASE, where the group is its file. verdict.h gives the exit statuses.
#include "tests/semantics/harness.h"

static struct {
  const char* file;
  const char* name;
  void (*run)(void);
} cases[512];
static size_t case_count;

void add_case(const char* file, const char* name, void (*run)(void)) {
  REQUIRE(case_count < COUNT(cases));
  cases[case_count].file = file;
  cases[case_count].name = name;
  cases[case_count++].run = run;
}

int main(int argc, char** argv) {
  const bool listing = argc == 2 && strcmp(argv[1], "--list") == 0;
  for (size_t i = 0; argc == 2 && i < case_count; i++) {
    if (listing && cases[i].name[0] != '-') {
      printf("%.*s/%s\n", (int)strcspn(cases[i].file, "."), cases[i].file, cases[i].name);
    } else if (strcmp(argv[1], cases[i].name) == 0) {
      cases[i].run();
      return kPassed;
    }
  }
  if (listing) return 0;
  fputs("usage: semantics --list | semantics CASE\n", stderr);
  return 2;
}

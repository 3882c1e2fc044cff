// For LD_AUDIT. Like a real one, it needs a libc of its own.
#include <unistd.h>

unsigned la_version(unsigned version) { return getpid() > 0 ? version : 0; }

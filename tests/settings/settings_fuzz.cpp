#include "tests/settings/invariants.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  const std::string text(data, size);
  farheap::check_settings_invariants(text);
  // Random bytes would take long to find a scheme.
  for (const char* scheme : {"tcp://", "shm:///"}) {
    farheap::check_environment_entry(std::string("FARHEAP_REMOTE=") + scheme + text);
  }
  return 0;
}

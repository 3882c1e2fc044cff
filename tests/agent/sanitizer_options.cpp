// The agent has no standard error and none of the test's environment, and must end at the first finding.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {
const char* __asan_default_options() { return "log_path=/tmp/farheap-sanitizer"; }
const char* __ubsan_default_options() {
  return "log_path=/tmp/farheap-sanitizer:halt_on_error=1:print_stacktrace=1";
}
const char* __tsan_default_options() { return "log_path=/tmp/farheap-sanitizer:halt_on_error=1"; }
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

#include "transport/os/system_error.h"

#include <cstring>

namespace farheap {

const char* describe_errno(int number) {
  const char* const text = ::strerrordesc_np(number);
  return text != nullptr ? text : "unknown error";
}

Status system_failure(std::string_view what, Error error) {
  const int number = errno;
  return {error, format_text("cannot %.*s: %s%s", static_cast<int>(what.size()), what.data(),
                             describe_errno(number), number == EMFILE ? "; raise `ulimit -n`" : "")};
}

}  // namespace farheap

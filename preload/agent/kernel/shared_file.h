// Memory that other processes can map, and that goes with the last process to hold it. Any thread.
#pragma once

#include <cstddef>

#include "core/base/status.h"
#include "transport/os/descriptor.h"
#include "transport/os/mapping.h"

namespace farheap {

struct SharedFile {
  // Zeroed, and sealed so that no mapping of it can ever raise SIGBUS. Unless `others_write`, only this
  // mapping can change it.
  static Result<SharedFile> create(const char* name, std::size_t bytes, bool others_write);

  Descriptor file;
  Mapping mapping;
};

}  // namespace farheap

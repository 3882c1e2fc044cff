// Memory that other processes can map, and that goes with the last process to hold it. Any thread.
#pragma once

#include <cstddef>

#include "core/base/status.h"
#include "transport/os/descriptor.h"
#include "transport/os/mapping.h"

namespace farheap {

struct SharedFile {
  // Zeroed, for its owner alone, and sealed so that no mapping of it can ever raise SIGBUS.
  static Result<SharedFile> create(const char* name, std::size_t bytes);

  // Maps one that another process created.
  static Result<SharedFile> adopt(Descriptor file, std::size_t bytes);

  Descriptor file;
  Mapping mapping;
};

}  // namespace farheap

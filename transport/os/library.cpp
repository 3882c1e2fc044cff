#include "transport/os/library.h"

#include <dlfcn.h>

namespace farheap {

Result<Library> Library::load(const char* name, const char* package) {
  void* const handle = ::dlopen(name, RTLD_NOW | RTLD_LOCAL);
  if (handle != nullptr) return Library{handle};
  return Status{Error::kUnsupported,
                format_text("cannot load %s; install the package %s", ::dlerror(), package)};
}

void* Library::find(const char* symbol) const { return ::dlsym(handle_, symbol); }

}  // namespace farheap

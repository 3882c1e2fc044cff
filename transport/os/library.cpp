#include "transport/os/library.h"

#include <dlfcn.h>
#include <link.h>

namespace farheap {

Result<Library> Library::load(const char* name, const char* package) {
  return from_handle(::dlopen(name, RTLD_NOW | RTLD_LOCAL), package);
}

Result<Library> Library::load_apart(const char* name, const char* package) {
  return from_handle(::dlmopen(LM_ID_NEWLM, name, RTLD_NOW | RTLD_LOCAL), package);
}

bool Library::program_has_own_malloc() {
  Dl_info unused{};
  void* home = nullptr;
  return ::dladdr1(::dlsym(RTLD_DEFAULT, "malloc"), &unused, &home, RTLD_DL_LINKMAP) != 0 &&
         static_cast<const link_map*>(home)->l_prev == nullptr;
}

Result<Library> Library::from_handle(void* handle, const char* package) {
  if (handle != nullptr) return Library{handle};
  return Status{Error::kUnsupported,
                format_text("cannot load %s; install the package %s", ::dlerror(), package)};
}

void* Library::find(const char* symbol) const { return ::dlsym(handle_, symbol); }

}  // namespace farheap

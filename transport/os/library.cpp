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

bool Library::has_rival_malloc(const void* address) {
  const auto look_up = [](const void* place, int what) {
    Dl_info unused{};
    void* found = nullptr;
    return ::dladdr1(place, &unused, &found, what) != 0 ? found : nullptr;
  };
  const void* chosen = ::dlsym(RTLD_DEFAULT, "malloc");
  const auto* symbol = static_cast<const Elf64_Sym*>(look_up(chosen, RTLD_DL_SYMENT));
  // A program that merely takes the function's address has a stub by that name.
  if (symbol == nullptr || symbol->st_shndx == SHN_UNDEF) return false;
  const auto* home = static_cast<const link_map*>(look_up(chosen, RTLD_DL_LINKMAP));
  return home->l_prev == nullptr || home != look_up(address, RTLD_DL_LINKMAP);
}

Result<Library> Library::from_handle(void* handle, const char* package) {
  if (handle != nullptr) return Library{handle};
  return Status{Error::kUnsupported,
                format_text("cannot load %s; install the package %s", ::dlerror(), package)};
}

void* Library::find(const char* symbol) const { return ::dlsym(handle_, symbol); }

}  // namespace farheap

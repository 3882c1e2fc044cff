// A shared library loaded on demand and never unloaded. Not for the fault path.
#pragma once

#include "core/base/status.h"

namespace farheap {

class Library {
 public:
  // `package` is the Debian package that a failure tells the user to install.
  static Result<Library> load(const char* name, const char* package);

  // The same, in a namespace of its own with a second libc, so that it never calls the program's malloc.
  // A process has room for only a few namespaces: keep the result.
  static Result<Library> load_apart(const char* name, const char* package);

  // Whether the malloc that everybody calls is the executable's own, or that of another library than the one
  // in which `address` lies.
  static bool has_rival_malloc(const void* address);

  // False if neither the library nor one that it needs has the symbol.
  template <typename T>
  bool bind(const char* symbol, T*& address) const {
    address = reinterpret_cast<T*>(find(symbol));
    return address != nullptr;
  }

 private:
  explicit Library(void* handle) : handle_(handle) {}
  static Result<Library> from_handle(void* handle, const char* package);
  void* find(const char* symbol) const;

  void* handle_;
};

}  // namespace farheap

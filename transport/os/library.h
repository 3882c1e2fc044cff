// A shared library loaded on demand and never unloaded. Not for the fault path.
#pragma once

#include "core/base/status.h"

namespace farheap {

class Library {
 public:
  // `package` is the Debian package that a failure tells the user to install.
  static Result<Library> load(const char* name, const char* package);

  // False if neither the library nor one that it needs has the symbol.
  template <typename T>
  bool bind(const char* symbol, T*& address) const {
    address = reinterpret_cast<T*>(find(symbol));
    return address != nullptr;
  }

 private:
  explicit Library(void* handle) : handle_(handle) {}
  void* find(const char* symbol) const;

  void* handle_;
};

}  // namespace farheap

// A shared library loaded on demand and never unloaded. Not for the fault path.
#pragma once

#include "core/base/status.h"

namespace farheap {

class Library {
 public:
  // `package` is the Debian package that a failure tells the user to install.
  static Result<Library> load(const char* name, const char* package);

  // False if the library lacks the symbol.
  template <typename Function>
  bool bind(const char* symbol, Function*& function) const {
    function = reinterpret_cast<Function*>(find(symbol));
    return function != nullptr;
  }

 private:
  explicit Library(void* handle) : handle_(handle) {}
  void* find(const char* symbol) const;

  void* handle_;
};

}  // namespace farheap

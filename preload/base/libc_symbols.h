// libc's own table of symbols, whatever has been loaded in front of it. Nothing here allocates.
#pragma once

#include <link.h>

#include <initializer_list>
#include <string_view>

#include "core/paging/table/page.h"

namespace farheap {

class LibcSymbols {
 public:
  struct Redirection {
    template <typename Function>
    Redirection(std::string_view symbol, Function* function)
        : name(symbol), to(reinterpret_cast<ElfW(Addr)>(function)) {}

    std::string_view name;
    ElfW(Addr) to;
  };

  LibcSymbols();

  // For a function that libc is sure to have.
  template <typename Function>
  void find(std::string_view name, Function*& function) const {
    function = reinterpret_cast<Function*>(base_ + next_named(name, nullptr)->st_value);
  }

  // From now on the loader gives these to whoever looks in libc first: `dlsym` with its handle, or a library
  // that is loaded with RTLD_DEEPBIND.
  void redirect(std::initializer_list<Redirection> redirections) const;

 private:
  // A name has a symbol for each of its versions. Null after the last.
  ElfW(Sym) * next_named(std::string_view name, const ElfW(Sym) * after) const;

  ElfW(Addr) base_ = 0;
  ElfW(Sym) * symbols_ = nullptr;
  const char* names_ = nullptr;
  const std::uint32_t* hashes_ = nullptr;
  PageRange segment_;
  int protection_ = 0;
};

}  // namespace farheap

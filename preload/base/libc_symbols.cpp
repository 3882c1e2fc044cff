#include "preload/base/libc_symbols.h"

#include <gnu/libc-version.h>
#include <sys/mman.h>

#include <algorithm>
#include <span>

#include "preload/base/raw.h"

namespace farheap {
namespace {

// The start of a DT_GNU_HASH table. Its filter, buckets and chains follow.
struct HashHeader {
  std::uint32_t buckets, first_symbol, filter_words, filter_shift;
};

std::uint32_t hash_of(std::string_view name) {
  std::uint32_t hash = 5381;
  for (const char letter : name) hash = hash * 33 + letter;
  return hash;
}

}  // namespace

LibcSymbols::LibcSymbols() {
  dl_iterate_phdr([](dl_phdr_info* object, std::size_t,
                     void* self) { return static_cast<LibcSymbols*>(self)->read(*object) ? 1 : 0; },
                  this);
}

bool LibcSymbols::read(const dl_phdr_info& object) {
  const std::span segments{object.dlpi_phdr, object.dlpi_phnum};
  const auto holding = [&](const void* address) {
    return std::ranges::find_if(segments, [&](const ElfW(Phdr) & segment) {
      return segment.p_type == PT_LOAD &&
             reinterpret_cast<ElfW(Addr)>(address) - object.dlpi_addr - segment.p_vaddr < segment.p_memsz;
    });
  };
  if (holding(gnu_get_libc_version()) == segments.end()) return false;
  base_ = object.dlpi_addr;
  const ElfW(Addr) dynamic = std::ranges::find(segments, PT_DYNAMIC, &ElfW(Phdr)::p_type)->p_vaddr;
  for (const auto* entry = reinterpret_cast<const ElfW(Dyn)*>(base_ + dynamic); entry->d_tag != DT_NULL;
       ++entry) {
    if (entry->d_tag == DT_SYMTAB) symbols_ = reinterpret_cast<ElfW(Sym)*>(entry->d_un.d_ptr);
    if (entry->d_tag == DT_STRTAB) names_ = reinterpret_cast<const char*>(entry->d_un.d_ptr);
    if (entry->d_tag == DT_GNU_HASH) hashes_ = reinterpret_cast<const std::uint32_t*>(entry->d_un.d_ptr);
  }
  const ElfW(Phdr)& home = *holding(symbols_);
  segment_ = PageRange::covering(base_ + home.p_vaddr, home.p_memsz);
  protection_ = PROT_READ | ((home.p_flags & PF_X) != 0 ? PROT_EXEC : 0) |
                ((home.p_flags & PF_W) != 0 ? PROT_WRITE : 0);
  return true;
}

ElfW(Sym) * LibcSymbols::next_named(std::string_view name, const ElfW(Sym) * after) const {
  const auto& header = *reinterpret_cast<const HashHeader*>(hashes_);
  const std::uint32_t* const buckets =
      hashes_ + (sizeof header + header.filter_words * sizeof(ElfW(Addr))) / sizeof *hashes_;
  const std::uint32_t* const chains = buckets + header.buckets;
  for (std::uint32_t index = buckets[hash_of(name) % header.buckets]; index != 0; ++index) {
    ElfW(Sym)* const symbol = &symbols_[index];
    if ((after == nullptr || symbol > after) && name == names_ + symbol->st_name) return symbol;
    if ((chains[index - header.first_symbol] & 1) != 0) break;
  }
  return nullptr;
}

void LibcSymbols::redirect(std::initializer_list<Redirection> redirections) const {
  if (raw::call(SYS_mprotect, segment_.address(), segment_.bytes(), protection_ | PROT_WRITE) != 0) return;
  for (const Redirection& redirection : redirections) {
    for (ElfW(Sym)* symbol = nullptr; (symbol = next_named(redirection.name, symbol)) != nullptr;)
      symbol->st_value = redirection.to - base_;
  }
  raw::call(SYS_mprotect, segment_.address(), segment_.bytes(), protection_);
}

}  // namespace farheap

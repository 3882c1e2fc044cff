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

// Not by dl_iterate_phdr, which a sanitizer that has yet to start may have replaced.
LibcSymbols::LibcSymbols() {
  const auto inside = reinterpret_cast<ElfW(Addr)>(gnu_get_libc_version());
  const link_map* libc = _r_debug.r_map;
  while (inside < libc->l_addr || inside > reinterpret_cast<ElfW(Addr)>(libc->l_ld)) libc = libc->l_next;
  base_ = libc->l_addr;
  for (const ElfW(Dyn)* entry = libc->l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_SYMTAB) symbols_ = reinterpret_cast<ElfW(Sym)*>(entry->d_un.d_ptr);
    if (entry->d_tag == DT_STRTAB) names_ = reinterpret_cast<const char*>(entry->d_un.d_ptr);
    if (entry->d_tag == DT_GNU_HASH) hashes_ = reinterpret_cast<const std::uint32_t*>(entry->d_un.d_ptr);
  }
  const auto& header = *reinterpret_cast<const ElfW(Ehdr)*>(base_);
  const std::span segments{reinterpret_cast<const ElfW(Phdr)*>(base_ + header.e_phoff), header.e_phnum};
  const ElfW(Phdr)& home = *std::ranges::find_if(segments, [&](const ElfW(Phdr) & segment) {
    return segment.p_type == PT_LOAD &&
           reinterpret_cast<ElfW(Addr)>(symbols_) - base_ - segment.p_vaddr < segment.p_memsz;
  });
  segment_ = PageRange::covering(base_ + home.p_vaddr, home.p_memsz);
  protection_ = PROT_READ | ((home.p_flags & PF_X) != 0 ? PROT_EXEC : 0) |
                ((home.p_flags & PF_W) != 0 ? PROT_WRITE : 0);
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

#include "preload/interpose/pinning.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include "preload/attach/runtime.h"
#include "preload/base/next.h"
#include "preload/base/raw.h"

namespace farheap {
namespace {

constexpr unsigned kVerbsOnDemand = 1U << 6;

// libibverbs may have been loaded late and privately, so it is asked itself.
template <typename... Rest>
void* register_with_verbs(const char* name, unsigned access, void* domain, void* start, size_t bytes,
                          Rest... rest) {
  void* verbs = dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD);
  void* function = dlsym(verbs != nullptr ? verbs : RTLD_NEXT, name);
  if (verbs != nullptr) dlclose(verbs);
  if (function == nullptr) {
    errno = ENOSYS;
    return nullptr;
  }
  const iovec buffer{start, bytes};
  const KeptForPinning kept{{&buffer, (access & kVerbsOnDemand) == 0 ? 1U : 0U}};
  return reinterpret_cast<void* (*)(void*, void*, size_t, Rest..., unsigned)>(function)(domain, start, bytes,
                                                                                        rest..., access);
}

}  // namespace

KeptForPinning::KeptForPinning(std::span<const iovec> buffers) {
  if (runtime::is_attached()) buffers_ = buffers;
  for (const iovec& buffer : buffers_) {
    const PageRange pages = pages_of(buffer.iov_base, buffer.iov_len);
    runtime::change_traits(pages, trait::kBeingPinned, 0);
    raw::touch(pages);
  }
}

KeptForPinning::~KeptForPinning() {
  for (const iovec& buffer : buffers_)
    runtime::change_traits(pages_of(buffer.iov_base, buffer.iov_len), 0, trait::kBeingPinned);
}

FARHEAP_EXPORT(void*, ibv_reg_mr, void* domain, void* start, size_t bytes, unsigned access) {
  return register_with_verbs("ibv_reg_mr", access, domain, start, bytes);
}

FARHEAP_EXPORT(void*, ibv_reg_mr_iova, void* domain, void* start, size_t bytes, std::uint64_t iova,
               unsigned access) {
  return register_with_verbs("ibv_reg_mr_iova", access, domain, start, bytes, iova);
}

FARHEAP_EXPORT(void*, ibv_reg_mr_iova2, void* domain, void* start, size_t bytes, std::uint64_t iova,
               unsigned access) {
  return register_with_verbs("ibv_reg_mr_iova2", access, domain, start, bytes, iova);
}

}  // namespace farheap

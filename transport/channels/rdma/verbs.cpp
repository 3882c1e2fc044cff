#include "transport/channels/rdma/verbs.h"

#include <gnu/libc-version.h>
#include <unistd.h>

#include <atomic>
#include <clocale>

#include "transport/os/library.h"

namespace farheap {
namespace {

constexpr const char* kName = "libibverbs.so.1";
constexpr const char* kPackage = "libibverbs1";

// A malloc that is neither ours nor libc's would put queue pairs in paged memory, where the pager cannot
// touch them.
Result<Library> load_library() {
  const bool is_foreign = Library::has_rival_malloc(reinterpret_cast<void*>(&load_library)) &&
                          Library::has_rival_malloc(reinterpret_cast<void*>(&::gnu_get_libc_version));
  if (!is_foreign) return Library::load(kName, kPackage);
  static constinit std::atomic<const Library*> apart{nullptr};
  if (apart.load() == nullptr) {
    const Result<Library> loaded = Library::load_apart(kName, kPackage);
    if (!loaded.ok()) return loaded;
    apart.store(new Library{*loaded});
  }
  // The second libc hears of no new thread, and of no move of the environment.
  const Library library = *apart.load();
  decltype(&::uselocale) use_locale = nullptr;
  char*** environment = nullptr;
  if (library.bind("uselocale", use_locale)) use_locale(LC_GLOBAL_LOCALE);
  if (library.bind("environ", environment)) *environment = environ;
  return library;
}

}  // namespace

Result<Verbs> load_verbs(const Verbs* given) {
  if (given != nullptr) return *given;
  const Result<Library> loaded = load_library();
  if (!loaded.ok()) return loaded.status();
  const Library& library = *loaded;
  Verbs verbs;
  const bool complete =
      library.bind("ibv_get_device_list", verbs.get_device_list) &&
      library.bind("ibv_free_device_list", verbs.free_device_list) &&
      library.bind("ibv_open_device", verbs.open_device) &&
      library.bind("ibv_close_device", verbs.close_device) &&
      library.bind("ibv_query_device", verbs.query_device) &&
      library.bind("ibv_query_port", verbs.query_port) &&
      library.bind("_ibv_query_gid_table", verbs.query_gid_table) &&
      library.bind("ibv_alloc_pd", verbs.alloc_pd) && library.bind("ibv_dealloc_pd", verbs.dealloc_pd) &&
      library.bind("ibv_reg_mr", verbs.reg_mr) && library.bind("ibv_dereg_mr", verbs.dereg_mr) &&
      library.bind("ibv_create_comp_channel", verbs.create_comp_channel) &&
      library.bind("ibv_destroy_comp_channel", verbs.destroy_comp_channel) &&
      library.bind("ibv_create_cq", verbs.create_cq) && library.bind("ibv_destroy_cq", verbs.destroy_cq) &&
      library.bind("ibv_get_cq_event", verbs.get_cq_event) &&
      library.bind("ibv_ack_cq_events", verbs.ack_cq_events) &&
      library.bind("ibv_create_qp", verbs.create_qp) && library.bind("ibv_modify_qp", verbs.modify_qp) &&
      library.bind("ibv_destroy_qp", verbs.destroy_qp) &&
      library.bind("__errno_location", verbs.errno_location);
  if (!complete) return Status{Error::kUnsupported, "libibverbs is too old; install rdma-core 32 or later"};
  return verbs;
}

}  // namespace farheap

#include "transport/channels/rdma/verbs.h"

#include "transport/os/library.h"

namespace farheap {

Result<Verbs> load_verbs(const Verbs* given) {
  if (given != nullptr) return *given;
  const Result<Library> loaded = Library::load("libibverbs.so.1", "libibverbs1");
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
      library.bind("ibv_query_pkey", verbs.query_pkey) && library.bind("ibv_alloc_pd", verbs.alloc_pd) &&
      library.bind("ibv_dealloc_pd", verbs.dealloc_pd) && library.bind("ibv_reg_mr", verbs.reg_mr) &&
      library.bind("ibv_dereg_mr", verbs.dereg_mr) &&
      library.bind("ibv_create_comp_channel", verbs.create_comp_channel) &&
      library.bind("ibv_destroy_comp_channel", verbs.destroy_comp_channel) &&
      library.bind("ibv_create_cq", verbs.create_cq) && library.bind("ibv_destroy_cq", verbs.destroy_cq) &&
      library.bind("ibv_get_cq_event", verbs.get_cq_event) &&
      library.bind("ibv_ack_cq_events", verbs.ack_cq_events) &&
      library.bind("ibv_create_qp", verbs.create_qp) && library.bind("ibv_modify_qp", verbs.modify_qp) &&
      library.bind("ibv_destroy_qp", verbs.destroy_qp);
  if (!complete) return Status{Error::kUnsupported, "libibverbs is too old; install rdma-core 32 or later"};
  return verbs;
}

}  // namespace farheap

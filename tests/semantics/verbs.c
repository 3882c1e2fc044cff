// The program's own RDMA registrations: the device keeps using the frames that it was given.
#include <infiniband/verbs.h>
#include <netinet/in.h>
#include <sched.h>

#include "tests/semantics/harness.h"

enum { kPort = 1, kMaxGids = 16, kAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE };
#define REGISTERED (2 * UNIT)

static struct ibv_ah_attr own_address(struct ibv_context* device) {
  struct ibv_ah_attr address = {.is_global = 1, .port_num = kPort, .grh.hop_limit = 1};
  for (int index = 0; index < kMaxGids; index++) {
    address.grh.sgid_index = index;
    REQUIRE(ibv_query_gid(device, kPort, index, &address.grh.dgid) == 0);
    if (IN6_IS_ADDR_V4MAPPED((struct in6_addr*)&address.grh.dgid)) return address;
  }
  skip("the RDMA device has no IPv4 address");
}

// A queue pair that is connected to itself.
static struct ibv_qp* open_loop(void) {
  struct ibv_device** devices = ibv_get_device_list(NULL);
  if (!devices || !devices[0]) skip("there is no RDMA device");
  struct ibv_context* device = ibv_open_device(devices[0]);
  REQUIRE(device);
  struct ibv_pd* domain = ibv_alloc_pd(device);
  struct ibv_cq* completions = ibv_create_cq(device, 4, NULL, NULL, 0);
  REQUIRE(domain && completions);
  struct ibv_qp_init_attr shape = {.send_cq = completions,
                                   .recv_cq = completions,
                                   .cap = {2, 2, 1, 1, 0},
                                   .qp_type = IBV_QPT_RC,
                                   .sq_sig_all = 1};
  struct ibv_qp* pair = ibv_create_qp(domain, &shape);
  REQUIRE(pair);

  struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT,
                             .path_mtu = IBV_MTU_1024,
                             .dest_qp_num = pair->qp_num,
                             .qp_access_flags = kAccess,
                             .ah_attr = own_address(device),
                             .port_num = kPort,
                             .timeout = 18,
                             .retry_cnt = 6};
  REQUIRE(ibv_modify_qp(pair, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) ==
          0);
  attr.qp_state = IBV_QPS_RTR;
  REQUIRE(ibv_modify_qp(pair, &attr,
                        IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                            IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER) == 0);
  attr.qp_state = IBV_QPS_RTS;
  REQUIRE(ibv_modify_qp(pair, &attr,
                        IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                            IBV_QP_MAX_QP_RD_ATOMIC) == 0);
  return pair;
}

static void copy_by_device(struct ibv_qp* pair, const struct ibv_mr* from, const struct ibv_mr* to) {
  struct ibv_sge source = {(uintptr_t)from->addr, REGISTERED, from->lkey};
  struct ibv_send_wr *refused, request = {.sg_list = &source,
                                          .num_sge = 1,
                                          .opcode = IBV_WR_RDMA_WRITE,
                                          .wr.rdma = {(uintptr_t)to->addr, to->rkey}};
  struct ibv_wc completion;
  REQUIRE(ibv_post_send(pair, &request, &refused) == 0);
  while (ibv_poll_cq(pair->send_cq, 1, &completion) == 0) sched_yield();
  REQUIRE(completion.status == IBV_WC_SUCCESS);
}

CASE(rdma_registration) {
  char *p = filled_heap(BIG, KEY(1)), *to = p + 8 * UNIT;
  struct ibv_qp* pair = open_loop();
  struct ibv_mr* source = ibv_reg_mr(pair->pd, p, REGISTERED, kAccess);
  struct ibv_mr* target = ibv_reg_mr(pair->pd, to, REGISTERED, kAccess);
  REQUIRE(source && target);
  for (int round = 2; round <= 3; round++) {
    push_out();
    fill(p, REGISTERED, KEY(round));
    copy_by_device(pair, source, target);
    CHECK(to, REGISTERED, KEY(round));
  }
  REQUIRE(ibv_dereg_mr(source) == 0 && ibv_dereg_mr(target) == 0);
  push_out();
  CHECK(to, REGISTERED, KEY(3));
  CHECK(p + BIG / 2, BIG / 2, KEY(1) + BIG / 2);
}

pool_model_test = executable(
  'pool_model_test',
  'membership_test.cpp', 'model_network.cpp', 'model_pool.cpp', 'replica_test.cpp', 'simulator_test.cpp',
  cpp_args: '-O1', dependencies: [criterion_dep, core_dep],
)
test('pool-model', pool_model_test, suite: 'unit', timeout: 400)

live_pool_lib = static_library('live-pool', 'live_pool.cpp', cpp_args: '-O0', dependencies: support_dep)
pool_tenant = executable('tenant', 'tenant.c')
pool_test = executable(
  'pool_test', 'operator_test.cpp', 'paging_test.cpp',
  cpp_args: '-O0', link_with: live_pool_lib, dependencies: [criterion_dep, support_dep, transport_dep],
)
test('pool-operating', pool_test, args: ['--filter', 'operating/*'], depends: farheap_command, suite: 'process', timeout: 400)

pool_rounds_test = executable(
  'pool_rounds_test', 'rounds_test.cpp', cpp_args: '-O0', dependencies: [criterion_dep, support_dep, transport_dep],
)
test('pool-rounds', pool_rounds_test, args: ['--filter', 'tcp/*'], suite: 'unit', timeout: 200)
test('pool-rounds-rdma', pool_rounds_test, args: ['--filter', 'rdma/*'], suite: 'guest', timeout: 200)

pool_benchmark = executable(
  'pool_benchmark', 'benchmark.cpp', 'etcd_cluster.cpp',
  cpp_args: '-O1', link_with: live_pool_lib, dependencies: [support_dep, transport_dep],
)
test('pool-benchmark', pool_benchmark, args: '--brief', depends: farheap_command, suite: 'long', timeout: 300)

test(
  'pool-threads', executable('pool_threads_test', 'threads_test.cpp', cpp_args: '-O1', dependencies: transport_dep),
  suite: 'tsan', timeout: 200,
)
test(
  'pool-fuzz', executable('pool_fuzz', 'requests_fuzz.cpp', dependencies: [fuzzer_dep, transport_dep]),
  args: [fuzzer_args, '-runs=20000'], suite: 'fuzz', timeout: 200,
)

if with_preload
  paging = [product, pool_tenant]
  test('pool-draining', pool_test, args: ['--filter', 'draining/*'], depends: paging, suite: 'process', timeout: 600)
  test('pool-scale', pool_test, args: ['--filter', 'scale/*'], depends: paging, suite: 'long', timeout: 600)
  test('pool-draining-rdma', pool_test, args: ['--filter', 'rdma/*'], depends: paging, suite: 'guest-long', timeout: 500)
  slurm_test = find_program('slurm_test.sh')
  test('slurm', slurm_test, args: [farheap_command, pool_tenant, 'quick'], depends: paging, suite: 'process', timeout: 400)
  test('slurm-rdma', slurm_test, args: [farheap_command, pool_tenant, 'rdma'], depends: paging, suite: 'guest-long', timeout: 400)
  test('slurm-long', slurm_test, args: [farheap_command, pool_tenant, 'long'], depends: paging, suite: 'long', timeout: 600)
endif

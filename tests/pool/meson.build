pool_model_test = executable(
  'pool_model_test',
  'membership_test.cpp', 'model_network.cpp', 'model_pool.cpp', 'replica_test.cpp', 'simulator_test.cpp',
  cpp_args: '-O1', dependencies: [criterion_dep, core_dep],
)
test('pool-model', pool_model_test, suite: 'unit', timeout: 400)

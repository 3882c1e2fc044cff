program_test_settings = {'cpp_args': '-O0', 'dependencies': [criterion_dep, support_dep]}

test(
  'programs',
  executable('programs_test', 'choice_test.cpp', 'launch_test.cpp', 'traffic_test.cpp', kwargs: program_test_settings),
  depends: [product, semantics, semantics_with_own_allocator], suite: 'process', timeout: 600,
)
test(
  'sort-over-rdma', executable('rdma_test', 'rdma_test.cpp', kwargs: program_test_settings),
  depends: product, suite: 'guest', timeout: 300,
)

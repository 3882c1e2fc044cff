program_test_settings = {'cpp_args': '-O0', 'dependencies': [criterion_dep, support_dep]}
small_daemon = executable('small_daemon', 'small_daemon.c', c_args: '-D_GNU_SOURCE', dependencies: threads_dep)

test(
  'programs',
  executable(
    'programs_test', 'allocator_test.cpp', 'choice_test.cpp', 'core_test.cpp', 'launch_test.cpp', 'traffic_test.cpp',
    kwargs: program_test_settings,
  ),
  depends: [product, semantics, semantics_with_own_allocator, case_libraries, small_daemon], suite: 'process', timeout: 600,
)
test(
  'sort-over-rdma', executable('rdma_test', 'rdma_test.cpp', kwargs: program_test_settings),
  depends: product, suite: 'guest', timeout: 300,
)

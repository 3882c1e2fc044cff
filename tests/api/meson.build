api_test = executable(
  'api_test', 'counters_test.cpp', 'errors_test.cpp', 'instructions_test.cpp',
  cpp_args: '-O0', dependencies: [criterion_dep, support_dep, api_dep, threads_dep],
)
foreach transport, suite : {'shm': 'process', 'tcp': 'process', 'rdma': 'guest'}
  test(
    'api-' + transport, api_test,
    args: ['--filter', transport + '/*'], depends: farheap_command, suite: suite, timeout: 300,
  )
endforeach

if with_preload
  examples_test = executable('examples_test', 'examples_test.cpp', cpp_args: '-O0', dependencies: [criterion_dep, support_dep])
  foreach filter, suite : {'installed': 'process', 'rdma': 'guest'}
    test(
      'examples-' + filter, examples_test,
      args: ['--filter', filter + '/*'], depends: [product, api_library, examples], suite: suite, timeout: 300,
    )
  endforeach
endif

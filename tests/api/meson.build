api_test = executable(
  'api_test', 'counters_test.cpp', 'errors_test.cpp', 'instructions_test.cpp',
  cpp_args: '-O0', dependencies: [criterion_dep, support_dep, api_dep, threads_dep],
)
foreach transport, suite : {'shm': 'process', 'tcp': 'process', 'rdma': 'guest'}
  test(
    'api-' + transport, api_test,
    args: ['--filter', transport + '/*'], depends: farheap_command, suite: suite, timeout: 600,
  )
endforeach

if with_preload
  hinted = executable('hinted', 'hinted.c', include_directories: root_include, dependencies: [api_dep, threads_dep])
  api_programs_test = executable(
    'api_programs_test', 'examples_test.cpp', 'hints_test.cpp',
    cpp_args: '-O0', dependencies: [criterion_dep, support_dep],
  )
  foreach group, suite : {'hints': 'process', 'installed': 'process', 'rdma': 'guest-long'}
    test(
      'api-programs-' + group, api_programs_test,
      args: ['--filter', group + '/*'], depends: [product, api_library, examples, hinted], suite: suite, timeout: 600,
    )
  endforeach
endif

workloads_test = executable(
  'workloads_test', 'workloads_test.cpp', cpp_args: '-O0', dependencies: [criterion_dep, support_dep],
)
foreach name, selection : {
  'workloads-sample': ['process', 'quarter_tcp_run/numpy'],
  'workloads-quarter-tcp': ['long', '@(quarter_tcp_run/memcached|quarter_tcp_run/sort|quarter_tcp_preload/*)'],
  'workloads-quarter-shm': ['long', 'quarter_shm_*'],
  'workloads-half': ['long', 'half/*'],
}
  test(
    name, workloads_test, args: ['--jobs=1', '--filter', selection[1]], suite: selection[0],
    depends: product, timeout: 2400,
  )
endforeach

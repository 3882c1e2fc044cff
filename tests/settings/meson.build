test(
  'settings',
  executable(
    'settings_test',
    'eviction_route_test.cpp', 'memory_limit_test.cpp', 'node_url_test.cpp', 'parse_test.cpp', 'properties_test.cpp',
    'quantities_test.cpp',
    dependencies: [criterion_dep, support_dep, transport_dep, cpp.find_library('rapidcheck')], cpp_args: '-O0',
  ),
  suite: 'unit', timeout: 120,
)
test(
  'settings-fuzz', executable('settings_fuzz', 'settings_fuzz.cpp', dependencies: [fuzzer_dep, core_dep]),
  args: [fuzzer_args, '-runs=30000', '-max_len=200'], suite: 'fuzz', timeout: 300,
)

test(
  'paging',
  executable(
    'paging_test', 'pager_test.cpp', 'policy_test.cpp', 'prefetch_test.cpp', 'replacement_test.cpp',
    'tables_test.cpp',
    dependencies: [criterion_dep, core_dep], cpp_args: '-O1',
  ),
  suite: 'unit', timeout: 120,
)

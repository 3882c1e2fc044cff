test(
  'stats',
  executable(
    'stats_test', 'advice_test.cpp', 'budget_test.cpp', 'miss_curve_test.cpp', 'snapshot_test.cpp',
    dependencies: [criterion_dep, support_dep, core_dep], cpp_args: '-O0',
  ),
  suite: 'unit', timeout: 120,
)

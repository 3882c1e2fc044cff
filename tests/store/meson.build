store_driver_dep = declare_dependency(
  link_with: static_library('store-driver', 'store_driver.cpp', dependencies: model_dep),
  dependencies: [model_dep, transport_dep],
)

test(
  'placement',
  executable(
    'placement_test', 'compaction_test.cpp', 'placement_test.cpp', 'recovery_test.cpp', 'slot_map_test.cpp',
    'tier_test.cpp',
    cpp_args: '-O0', dependencies: [criterion_dep, store_driver_dep],
  ),
  env: model_env, suite: 'unit', timeout: 600,
)

test(
  'disk',
  executable(
    'disk_test', 'disk_test.cpp', 'sealing_test.cpp',
    cpp_args: '-O0', dependencies: [criterion_dep, store_driver_dep, support_dep],
  ),
  suite: 'unit', timeout: 300,
)

remote_exercise = executable(
  'remote_exercise', 'remote_exercise.cpp', cpp_args: '-O0', dependencies: [store_driver_dep, support_dep],
)
test('remote', remote_exercise, suite: 'unit', timeout: 300)
test('remote-threads', remote_exercise, suite: 'tsan', timeout: 600)

transport_test_deps = [support_dep, transport_dep]
transport_rig = static_library(
  'transport-rig', 'fake_data_path.cpp', 'fake_verbs.cpp', 'rig.cpp',
  dependencies: transport_test_deps, cpp_args: '-O1',
)

transport_test = executable(
  'transport_test',
  'channel_test.cpp', 'every_transport.cpp', 'region_test.cpp', 'session_test.cpp',
  link_with: transport_rig, dependencies: [criterion_dep, transport_test_deps], cpp_args: '-O0',
)
test('transport', transport_test, args: ['--filter', '!(soft_roce)/*'], suite: 'unit', timeout: 300)
test('transport-soft-roce', transport_test, args: ['--filter', 'soft_roce/*'], suite: 'guest', timeout: 600)

transport_test_deps = [support_dep, transport_dep]
transport_rig = static_library(
  'transport-rig', 'fake_data_path.cpp', 'fake_verbs.cpp', 'rig.cpp',
  dependencies: transport_test_deps, cpp_args: '-O1',
)

transport_test = executable(
  'transport_test',
  'allocation_test.cpp',
  'channel_test.cpp',
  'every_transport.cpp',
  'gcm_cipher_test.cpp',
  'key_test.cpp',
  'peer_user_test.cpp',
  'policy_test.cpp',
  'protocol_test.cpp',
  'region_test.cpp',
  'serve_test.cpp',
  'session_test.cpp',
  'silence_test.cpp',
  'termination_test.cpp',
  'verbs_test.cpp',
  link_with: transport_rig, dependencies: [criterion_dep, transport_test_deps], cpp_args: '-O0',
)
test(
  'transport', transport_test,
  args: ['--filter', '@(shm|tcp|fake_rdma|allocation|calibration|key|protocol|sealing|verbs)/*'],
  suite: 'unit', timeout: 300,
)
test(
  'transport-processes', transport_test,
  args: ['--filter', '@(peer_user|serve|termination)/*'],
  depends: farheap_command, suite: 'process', timeout: 300,
)
test(
  'transport-silence', transport_test,
  args: ['--filter', 'silence/*'], depends: farheap_command, suite: 'long', timeout: 300,
)
test(
  'transport-soft-roce', transport_test,
  args: ['--filter', 'soft_roce/*'], depends: farheap_command, suite: 'guest', timeout: 600,
)

test(
  'transport-threads',
  executable('threads_test', 'threads_test.cpp', link_with: transport_rig, dependencies: transport_test_deps),
  suite: 'tsan', timeout: 300,
)
test(
  'wire-fuzz', executable('wire_fuzz', 'wire_fuzz.cpp', dependencies: [fuzzer_dep, transport_dep]),
  args: [fuzzer_args, '-runs=16000', '-len_control=0', '-max_len=600'], suite: 'fuzz', timeout: 600,
)

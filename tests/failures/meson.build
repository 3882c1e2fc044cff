holder = executable('holder', 'holder.cpp', include_directories: root_include)
paged_holder_dep = declare_dependency(
  link_with: static_library('paged-holder', 'paged_holder.cpp', cpp_args: '-O0', dependencies: support_dep),
  dependencies: [support_dep, transport_dep],
)
executable('costs', 'costs.cpp', cpp_args: '-O0', dependencies: paged_holder_dep)

failures_test = executable(
  'failures_test', 'agent_test.cpp', 'copies_test.cpp', 'one_copy_test.cpp', 'proxy.cpp', 'room_test.cpp',
  'secrecy_test.cpp', 'tier_test.cpp',
  cpp_args: '-O0', dependencies: [criterion_dep, paged_holder_dep],
)
foreach name, choice : {
  'failures': ['process', '@(agent|copies|one_copy|room|secrecy|tier)/*'],
  'failures-compressed': ['long', '@(agent|copies|one_copy|room|secrecy|slow)/*'],
  'failures-slow': ['long', '@(slow|deadlines)/*'],
  'failures-over-rdma': ['guest', 'rdma/*'],
}
  # In the guest, one test takes the device's address away.
  test(
    name, failures_test, args: ['--filter', choice[1]] + (choice[0] == 'guest' ? ['--jobs=1'] : []),
    env: name.endswith('compressed') ? {'FARHEAP_COMPRESS': '1'} : {},
    depends: [product, holder, forced_agent], suite: choice[0], timeout: 900,
  )
endforeach

fillers = [
  executable('filler', 'filler.c'), executable('static-filler', 'filler.c', c_args: '-DSTATIC_ARRAY'),
  executable('numa', 'numa.c', dependencies: threads_dep),
]
cap_test = executable('cap_test', 'cap_test.cpp', cpp_args: '-O0', dependencies: [criterion_dep, support_dep])

test('caps', cap_test, depends: product + fillers, suite: 'process', timeout: 900)
# The guest has cgroup v2, and two NUMA nodes.
test('caps-in-guest', cap_test, args: ['--jobs=1', '--filter', '@(cap|numa)/*'], depends: product + fillers, suite: 'guest', timeout: 600)

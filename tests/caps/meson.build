fillers = [executable('filler', 'filler.c'), executable('static-filler', 'filler.c', c_args: '-DSTATIC_ARRAY')]
cap_test = executable('cap_test', 'cap_test.cpp', cpp_args: '-O0', dependencies: [criterion_dep, support_dep])

test('caps', cap_test, depends: product + fillers, suite: 'process', timeout: 900)
# The guest has cgroup v2.
test('caps-in-guest', cap_test, args: ['--jobs=1', '--filter', 'cap/*'], depends: product + fillers, suite: 'guest', timeout: 600)

# The model network is also what the store's own tests run on.
model_dep = declare_dependency(
  link_with: static_library(
    'model', 'agent.cpp', 'cluster.cpp', 'model.cpp', 'model_memory.cpp', 'model_node.cpp', 'program.cpp',
    'simulation.cpp', 'fault_injector.cpp',
    cpp_args: '-ftree-vectorize', dependencies: core_dep,
  ),
  dependencies: core_dep,
)
# `fatal` is made to throw through code that is built without exceptions, which frees nothing on the way.
model_env = {'LSAN_OPTIONS': 'detect_leaks=0'}

test(
  'simulator', executable('simulator_test', 'simulator_test.cpp', dependencies: [criterion_dep, model_dep]),
  env: model_env, suite: 'unit', timeout: 600,
)
test(
  'simulator-seeds', executable('simulate', 'simulate.cpp', dependencies: model_dep),
  args: ['1000', '3000'], suite: 'long', timeout: 600,
)

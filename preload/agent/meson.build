agent_lib = static_library(
  'farheap-agent',
  'admission.cpp', 'job.cpp', 'pager_thread.cpp',
  'budget/job_budget.cpp', 'budget/write_throttle.cpp',
  'kernel/core_file.cpp', 'kernel/process_memory.cpp', 'kernel/process_view.cpp', 'kernel/route_watch.cpp',
  'kernel/numa_placer.cpp', 'kernel/shared_file.cpp',
  'processes/address_space.cpp', 'processes/address_space_search.cpp', 'processes/calls.cpp',
  'processes/process.cpp', 'processes/process_calls.cpp', 'processes/process_core.cpp', 'processes/process_life.cpp',
  'stats/messenger.cpp', 'stats/observer.cpp', 'stats/probes.cpp',
  'workers/team.cpp', 'workers/worker_pool.cpp',
  dependencies: transport_dep,
)
agent_dep = declare_dependency(link_with: agent_lib, dependencies: transport_dep)
agent_main = files('main.cpp')

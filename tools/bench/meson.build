blocking_channel_lib = static_library(
  'blocking-channel', 'blocking_channel.cpp', dependencies: transport_dep,
)
benchmark_programs = [
  executable('pattern', 'pattern.c', dependencies: [threads_dep, cpp.find_library('m')]),
  executable('medium', 'medium.c', include_directories: root_include, dependencies: api_dep),
  examples,
  executable('farheap-recorder', agent_main, 'replay/recorder.cpp', dependencies: agent_dep),
  executable('replay-trace', 'replay/replay.cpp', dependencies: core_dep),
  shared_module('delay', 'delay.c'),
  executable('seal-bench', 'seal_bench.cpp', dependencies: transport_dep),
  executable('channel-bench', 'channel_bench.cpp', link_with: blocking_channel_lib, dependencies: transport_dep),
]

connect_symbol = (
  '_ZN7farheap7Session7connectERKNS_7NodeUrlERKNS_14SessionOptionsE'
  + 'NSt6chrono10time_pointINS7_3_V212steady_clockENS7_8durationIlSt5ratioILl1ELl1000000000EEEEEE'
)
benchmark_programs += executable(
  'farheap-blocking', agent_main, 'blocking_session.cpp', link_with: blocking_channel_lib,
  dependencies: [agent_dep, transport_dep], cpp_args: '-DCONNECT_SYMBOL="@0@"'.format(connect_symbol),
  link_args: ['-static-libstdc++', '-static-libgcc', '-Wl,--gc-sections', '-Wl,--wrap=' + connect_symbol],
)
alias_target('benchmarks', benchmark_programs, farheap_command, farheap_library, farheap_agent)

blocking_channel_lib = static_library(
  'blocking-channel', 'blocking_channel.cpp', dependencies: transport_dep, cpp_args: guest_args, pic: true,
)
benchmark_programs = [
  executable('pattern', 'pattern.c', dependencies: [threads_dep, cpp.find_library('m')]),
  executable('medium', 'medium.c', include_directories: root_include, dependencies: api_dep),
  examples,
  executable('delay-proxy', 'delay_proxy.cpp', dependencies: transport_dep),
  executable('channel-bench', 'channel_bench.cpp', link_with: blocking_channel_lib, dependencies: transport_dep),
]
alias_target('benchmarks', benchmark_programs, farheap_command)

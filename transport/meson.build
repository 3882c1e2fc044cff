transport_sources = []
subdir('os')
subdir('security')
subdir('wire')
subdir('channels/shm')
subdir('channels/tcp')
subdir('channels/rdma')
subdir('channels/disk')
subdir('server')
subdir('client/session')
subdir('host')
subdir('pool')
subdir('client')

transport_lib = static_library(
  'farheap-transport', transport_sources,
  dependencies: core_dep, cpp_args: guest_args, pic: true, gnu_symbol_visibility: 'hidden',
)
libraries = [cpp.find_library('sodium', static: standalone), cpp.find_library('lz4', static: standalone)]
if host_machine.cpu_family() == 'x86_64'
  libraries += cpp.find_library('IPSec_MB', static: standalone, required: standalone)
endif
transport_dep = declare_dependency(link_with: transport_lib, dependencies: [core_dep, threads_dep, libraries])

subdir('api')

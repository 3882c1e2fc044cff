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
archives = []
foreach name : ['sodium', 'lz4'] + (host_machine.cpu_family() == 'x86_64' ? ['IPSec_MB'] : [])
  archives += cpp.find_library(name, static: true)
endforeach
transport_dep = declare_dependency(link_with: transport_lib, dependencies: [core_dep, threads_dep, archives])

subdir('api')

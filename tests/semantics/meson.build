case_sources = files(
  'address_space.c', 'alloc.c', 'allocators.c', 'cores.c', 'fork.c', 'harness.c', 'io.c', 'lifetime.c', 'locks.c',
  'main.c', 'mapping.c', 'process.c', 'protection.c', 'races.c', 'round_libc.c', 'sandbox.c', 'scenarios.c',
  'signals.c', 'tasks.c', 'threads.c',
)
case_settings = {'include_directories': root_include, 'override_options': ['c_std=gnu2x']}

cases_lib = static_library(
  'cases', case_sources, c_args: ['-D_GNU_SOURCE', '-DUNIT_KIB=1024'], kwargs: case_settings,
)
semantics = executable('semantics', link_whole: cases_lib, dependencies: threads_dep)
semantics_with_own_allocator = executable(
  'semantics-jemalloc', link_whole: cases_lib,
  dependencies: [threads_dep, cpp.find_library('jemalloc_pic', static: true), cpp.find_library('m')],
)
# For the guest, where code runs many times slower.
semantics_small = executable(
  'semantics-small', case_sources, 'verbs.c', c_args: ['-D_GNU_SOURCE', '-DUNIT_KIB=64'],
  dependencies: [threads_dep, dependency('libibverbs')], kwargs: case_settings,
)
case_libraries = []
foreach name : ['atfork', 'auditor', 'growing', 'plugin', 'static']
  case_libraries += shared_library(name, name + '_library.c', c_args: '-D_GNU_SOURCE', dependencies: threads_dep)
endforeach

matrix = executable('matrix', 'matrix.cpp', cpp_args: '-O0', dependencies: support_dep)

sample = [
  'alloc_errors', 'calloc_after_free', 'close_range', 'deepbind_plugin', 'direct_closed_in_flight', 'dontneed',
  'fork_both_overwrite', 'fork_cold_libc_state',
  'fork_raw_syscall', 'handler_during_mmap', 'late_io_uring', 'locked_then_grown_inline', 'lost_writes_hot',
  'main_thread_exits', 'mremap_move', 'mremap_raw_syscall', 'privilege_separation', 'setuid_nobody', 'write_barrier',
]
with_workers = ['--agent', forced_agent.full_path()]
runs = {
  'sample-workers': ['process', ['--over=shm', '--compress', with_workers, sample, 'guard_pages']],
  'sample-move': ['process', ['--over=tcp', '--eviction=move', sample]],
  'sample-protect': ['process', ['--over=shm', '--eviction=protect', sample]],
  'sample-rdma': ['guest', ['--small', '--over=rdma', 'fork_both_overwrite', 'rdma_registration']],
  'rdma': ['guest-long', ['--small', '--over=rdma', '--eviction=move', 'fork/*', 'io/*']],
  'huge-pages-and-swap': ['guest', ['--small', '--over=shm', '--swap', 'pinned_huge_page', 'direct_closed_in_flight']],
  'growth': ['guest', ['--small', '--over=shm', 'locked_*', 'partly_locked_*', 'inline_growth_*']],
  'ordinary-user': ['guest-long', ['--small', '--over=tcp', '--ordinary-user', 'fork/*', 'undumpable*']],
}
foreach over : ['shm', 'tcp']
  foreach route : ['move', 'protect']
    flags = over == 'tcp' and route == 'move' ? ['--compress'] : []
    flags += over == 'shm' and route == 'move' ? with_workers : []
    runs += {f'@over@-@route@': ['long', ['--over', over, '--eviction', route, flags]]}
  endforeach
endforeach

foreach name, run : runs
  test(
    'semantics-' + name, matrix, args: run[1], suite: run[0], timeout: run[0].endswith('long') ? 1500 : 300,
    depends: [product, semantics, semantics_small, case_libraries, forced_agent],
  )
endforeach

# Sealing is set up while the program holds the loader's lock.
test(
  'semantics-encrypted', matrix, args: ['--over=shm', '--encrypt', 'growth_inside_dlopen'],
  suite: 'process', timeout: 300, depends: [product, semantics, case_libraries],
)

subdir('agent')
# Built here, so that the library finds it beside itself in a build tree.
farheap_agent = executable(
  'farheap-agent', agent_main, dependencies: agent_dep, link_args: standalone_args,
  install: true, install_dir: get_option('libdir') / 'farheap',
)
if not with_preload
  subdir_done()
endif

preload_sources = files(
  'attach/configuration.cpp', 'attach/environment.cpp', 'attach/need.cpp', 'attach/own_objects.cpp',
  'attach/runtime.cpp', 'attach/runtime_fork.cpp', 'attach/sandbox.cpp',
  'base/libc_symbols.cpp', 'base/startup_heap.cpp', 'base/sync.cpp',
  'heap/allocator.cpp', 'heap/big_blocks.cpp', 'heap/first_heap.cpp', 'heap/fork_locks.cpp', 'heap/heap.cpp',
  'heap/malloc.cpp', 'heap/new.cpp', 'heap/purge.cpp',
  'interpose/fork.cpp', 'interpose/hints.cpp', 'interpose/lifetime.cpp',
  'interpose/mappings.cpp', 'interpose/mman.cpp', 'interpose/own_memory.cpp', 'interpose/pinning.cpp',
  'interpose/privileges.cpp', 'interpose/syscall.cpp', 'interpose/threads.cpp',
)

# The compiler must not turn its loops into calls of libc, which the program may have replaced.
helper_lib = static_library(
  'farheap-helper',
  'helper/anchor.cpp', 'helper/confine.cpp', 'helper/copier.cpp', 'helper/ending.cpp', 'helper/helper.cpp',
  'helper/join.cpp', 'helper/orders.cpp', 'helper/part.cpp', 'helper/worker_pool.cpp',
  dependencies: transport_dep, cpp_args: guest_args + ['-fno-builtin'], gnu_symbol_visibility: 'hidden', pic: true,
)

jemalloc_archive = dependency('jemalloc').get_variable('libdir') / 'libjemalloc_pic.a'
if not import('fs').exists(jemalloc_archive)
  error(jemalloc_archive + ' is missing. Build jemalloc 5.3 from source, as docs/install.md says')
endif
# Its constructor would start it in every program.
renamed_jemalloc = custom_target(
  'renamed-jemalloc', output: 'libjemalloc-renamed.a', input: 'heap/renamed_symbols.txt',
  command: [
    find_program('objcopy'), '--redefine-syms=@INPUT@', '--remove-section=.init_array', jemalloc_archive, '@OUTPUT@',
  ],
)

# The library exports the operators to the program. Its own uses of them go to its start-up heap.
own_operators = {
  'farheap_own_new': ['_Znwm', '_Znam', '_ZnwmRKSt9nothrow_t', '_ZnamRKSt9nothrow_t'],
  'farheap_own_delete': [
    '_ZdlPv', '_ZdlPvm', '_ZdaPv', '_ZdaPvm', '_ZdlPvRKSt9nothrow_t', '_ZdaPvRKSt9nothrow_t',
  ],
}
preload_link_args = standalone_args + [
  '-Wl,-z,now', '-Wl,-z,nodelete', '-lm',
  '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
]
foreach own, operators : own_operators
  foreach operator : operators
    preload_link_args += '-Wl,--wrap=@0@,--defsym=__wrap_@0@=@1@'.format(operator, own)
  endforeach
endforeach

farheap_library = shared_library(
  'farheap', preload_sources, renamed_jemalloc,
  dependencies: transport_dep, cpp_args: guest_args + ['-fno-plt'], gnu_symbol_visibility: 'hidden',
  link_with: helper_lib, link_args: preload_link_args, link_depends: 'exports.map', install: true,
)

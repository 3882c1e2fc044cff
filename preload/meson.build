preload_sources = files(
  'guest/mailbox.cpp', 'guest/messages.cpp', 'guest/own_heap.cpp', 'guest/own_space.cpp',
  'guest/own_thread.cpp', 'guest/sync.cpp',
  'heap/big_blocks.cpp', 'heap/fork_locks.cpp', 'heap/malloc.cpp', 'heap/new.cpp', 'heap/purge.cpp',
  'hints/hints.cpp',
  'kernel/anchor.cpp', 'kernel/pin_watch.cpp', 'kernel/process_memory.cpp', 'kernel/userfaultfd.cpp',
  'libc/direct_io.cpp', 'libc/fork.cpp', 'libc/lifetime.cpp', 'libc/mman.cpp', 'libc/privileges.cpp',
  'libc/syscall.cpp', 'libc/threads.cpp',
  'runtime/configuration.cpp', 'runtime/control_loop.cpp', 'runtime/credentials.cpp',
  'runtime/crew_threads.cpp', 'runtime/fork_door.cpp', 'runtime/mappings.cpp', 'runtime/pager_loop.cpp',
  'runtime/probes.cpp', 'runtime/runtime.cpp',
  'space/address_space.cpp', 'space/managed_filter.cpp',
)
subdir('observe')

jemalloc_archive = dependency('jemalloc').get_variable('libdir') / 'libjemalloc_pic.a'
renamed_jemalloc = custom_target(
  'renamed-jemalloc', output: 'libjemalloc-renamed.a', input: 'heap/renamed_symbols.txt',
  command: [find_program('objcopy'), '--redefine-syms=@INPUT@', jemalloc_archive, '@OUTPUT@'],
)

# The library exports the operators to the program. Its own uses of them go to its unpaged heap.
own_operators = {
  'farheap_own_new': ['_Znwm', '_Znam', '_ZnwmRKSt9nothrow_t', '_ZnamRKSt9nothrow_t'],
  'farheap_own_new_aligned': ['_ZnwmSt11align_val_t', '_ZnamSt11align_val_t'],
  'farheap_own_delete': [
    '_ZdlPv', '_ZdlPvm', '_ZdaPv', '_ZdaPvm', '_ZdlPvRKSt9nothrow_t', '_ZdaPvRKSt9nothrow_t',
    '_ZdlPvSt11align_val_t', '_ZdlPvmSt11align_val_t', '_ZdaPvSt11align_val_t', '_ZdaPvmSt11align_val_t',
  ],
}
preload_link_args = [
  '-static-libstdc++', '-static-libgcc', '-Wl,-z,now', '-Wl,-z,nodelete', '-Wl,--gc-sections', '-lm',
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
  link_args: preload_link_args, link_depends: 'exports.map', install: true,
)

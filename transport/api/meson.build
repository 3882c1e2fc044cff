# The library behind <farheap.h>. It is an ordinary one: it replaces nothing, and may be loaded by dlopen.
api_library = shared_library(
  'farheap-api',
  'buffers.cpp', 'direct.cpp', 'errors.cpp', 'hints.cpp', 'pipeline.cpp', 'pipeline_counters.cpp', 'queue.cpp',
  'readiness.cpp', 'regions.cpp', 'task.cpp',
  dependencies: transport_dep,
  cpp_args: ['-fno-exceptions', '-fno-semantic-interposition', '-fvisibility-inlines-hidden'],
  link_args: standalone_args + [
    '-Wl,-z,now',
    '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
  ],
  link_depends: 'exports.map',
  version: '1.0.0',
  install: true,
)
api_dep = declare_dependency(link_with: api_library, include_directories: '.')

install_headers('farheap.h')
import('pkgconfig').generate(
  name: 'farheap',
  description: 'Hints about a far heap, and direct instructions on shared regions',
  libraries: ['-L${libdir}', '-Wl,-rpath,${libdir}', '-lfarheap-api'],
)

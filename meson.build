project(
  'farheap', 'cpp', 'c',
  version: '0.1.0',
  meson_version: '>=0.63',
  default_options: [
    'cpp_std=c++20', 'c_std=gnu11', 'buildtype=debugoptimized', 'warning_level=2', 'werror=true',
    'libdir=lib', 'pkgconfig.relocatable=true',
  ],
)

cpp = meson.get_compiler('cpp')
root_include = include_directories('.')
threads_dep = dependency('threads')
add_project_arguments('-DFARHEAP_VERSION="@0@"'.format(meson.project_version()), language: 'cpp')
add_project_arguments('-Wshadow', '-Wnon-virtual-dtor', '-Wno-missing-field-initializers', '-g1', language: 'cpp')
if get_option('fuzzers')
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'cpp')
endif

# For all code that is linked into the preloaded library.
guest_args = ['-fno-exceptions', '-ffunction-sections', '-fdata-sections', '-ftls-model=initial-exec']

# For all that is installed, which needs only libc, from version 2.34.
standalone = get_option('standalone')
standalone_args = [
  '-static-libstdc++', '-static-libgcc', '-Wl,--gc-sections', '-Wl,-z,noexecstack',
  '-Wl,--wrap=_dl_find_object,--wrap=arc4random,--wrap=arc4random_buf,--undefined=__wrap__dl_find_object',
]

subdir('core')
subdir('transport')
# A sanitizer brings its own malloc, so it cannot share a process with the preloaded library.
with_preload = get_option('b_sanitize') == 'none'
subdir('preload')
subdir('tools')
if get_option('tests')
  subdir('tests')
endif

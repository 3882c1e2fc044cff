core_sources = []
subdir('base')
subdir('budget')
subdir('channel')
subdir('paging')
subdir('store')
subdir('pool')
subdir('settings')
subdir('stats')

core_lib = static_library(
  'farheap-core', core_sources,
  include_directories: root_include, cpp_args: guest_args, pic: true, gnu_symbol_visibility: 'hidden',
)
core_dep = declare_dependency(link_with: core_lib, include_directories: root_include)

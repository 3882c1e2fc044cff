support_lib = static_library(
  'test-support', 'files.cpp', 'json.cpp', 'process.cpp', 'product.cpp',
  include_directories: root_include,
  cpp_args: [
    '-O0',
    '-DSOURCE_ROOT="@0@"'.format(meson.project_source_root()),
    '-DBUILD_ROOT="@0@"'.format(meson.project_build_root()),
  ],
  dependencies: dependency('nlohmann_json'),
)
support_dep = declare_dependency(link_with: support_lib, include_directories: root_include)

test(
  'support', executable('support_test', 'support_test.cpp', dependencies: [criterion_dep, support_dep]),
  suite: 'process', timeout: 120,
)

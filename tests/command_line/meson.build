test(
  'command-line',
  executable(
    'command_line_test', 'command_line_test.cpp',
    link_with: cli_lib, dependencies: [criterion_dep, cli_deps], cpp_args: '-O0',
  ),
  suite: 'unit', timeout: 60,
)

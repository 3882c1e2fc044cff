cli_sources = files(
  'command_line.cpp',
  'commands.cpp',
  'help.cpp',
  'keygen.cpp',
  'node_process.cpp',
  'private_node.cpp',
  'serve.cpp',
)
cli_deps = [transport_dep, dependency('CLI11')]
cli_lib = static_library('farheap-cli', cli_sources, dependencies: cli_deps)

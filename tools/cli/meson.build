cli_sources = files(
  'command_line.cpp',
  'commands.cpp',
  'describe.cpp',
  'doctor.cpp',
  'executable.cpp',
  'figures.cpp',
  'help.cpp',
  'host_checks.cpp',
  'installation.cpp',
  'keygen.cpp',
  'launch.cpp',
  'limit.cpp',
  'metrics.cpp',
  'node_process.cpp',
  'nodes.cpp',
  'preflight.cpp',
  'pool.cpp',
  'pool_status.cpp',
  'private_node.cpp',
  'processes.cpp',
  'prometheus.cpp',
  'reports.cpp',
  'run.cpp',
  'serve.cpp',
  'slurm.cpp',
  'slurm_lender.cpp',
  'slurm_tools.cpp',
  'stat.cpp',
  'supervise.cpp',
  'top.cpp',
  'top_screen.cpp',
  'trial.cpp',
)
# Linked statically, ncurses is one thing less that a host must have before the command will start.
cli_deps = [transport_dep, dependency('CLI11'), dependency('nlohmann_json'), dependency('ncursesw', static: true)]
# Nothing here is on a data path, and -O1 compiles in half the time.
cli_lib = static_library('farheap-cli', cli_sources, dependencies: cli_deps, override_options: 'optimization=1')

http_module = shared_module(
  'farheap-http', 'http_module.cpp',
  name_prefix: '', include_directories: root_include, dependencies: dependency('cpp-httplib'),
  gnu_symbol_visibility: 'hidden', install: true, install_dir: get_option('libdir') / 'farheap',
)

cli_sources = files(
  'command_line.cpp',
  'commands.cpp',
  'monitor/describe.cpp',
  'doctor/doctor.cpp',
  'run/executable.cpp',
  'monitor/figures.cpp',
  'help.cpp',
  'doctor/host_checks.cpp',
  'installation.cpp',
  'serve/keygen.cpp',
  'run/launch.cpp',
  'monitor/limit.cpp',
  'monitor/metrics.cpp',
  'serve/node_process.cpp',
  'monitor/nodes.cpp',
  'run/preflight.cpp',
  'pool/pool.cpp',
  'pool/pool_status.cpp',
  'monitor/processes.cpp',
  'monitor/prometheus.cpp',
  'monitor/recall.cpp',
  'run/reports.cpp',
  'run/run.cpp',
  'serve/serve.cpp',
  'slurm/slurm.cpp',
  'slurm/slurm_lender.cpp',
  'slurm/slurm_tools.cpp',
  'monitor/stat.cpp',
  'run/supervise.cpp',
  'monitor/top.cpp',
  'monitor/top_screen.cpp',
  'doctor/trial.cpp',
)
# Linked statically, ncurses is one thing less that a host must have before the command will start.
cli_deps = [transport_dep, dependency('nlohmann_json'), dependency('ncursesw', static: true)]
# Nothing here is on a data path, and -O1 compiles in half the time.
cli_lib = static_library('farheap-cli', cli_sources, dependencies: cli_deps, override_options: 'optimization=1')

http_module = shared_module(
  'farheap-http', 'monitor/http_module.cpp',
  name_prefix: '', include_directories: root_include, dependencies: dependency('cpp-httplib'),
  gnu_symbol_visibility: 'hidden', install: true, install_dir: get_option('libdir') / 'farheap',
)

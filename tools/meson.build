subdir('cli')
subdir('examples')
# Built here, so that it finds the library at ../preload in a build tree.
farheap_command = executable(
  'farheap', 'cli/main.cpp', link_with: cli_lib, dependencies: cli_deps, link_args: standalone_args, install: true,
)

if get_option('tests') and with_preload
  subdir('bench')
endif
if meson.can_run_host_binaries()
  subdir('manual')
endif

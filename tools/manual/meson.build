farheap_manual = executable(
  'farheap-manual', 'completion.cpp', 'main.cpp', 'man_page.cpp', 'markdown.cpp',
  link_with: cli_lib, dependencies: cli_deps, override_options: 'optimization=0',
)

man_pages = custom_target(
  output: 'man1', command: [farheap_manual, 'man', '@OUTPUT@'],
  install: true, install_dir: get_option('mandir'),
)
bash_completion = custom_target(
  output: 'farheap', command: [farheap_manual, 'completion', '@OUTPUT@'],
  install: true, install_dir: get_option('datadir') / 'bash-completion/completions',
)

pages_with_generated_parts = files('../../docs/commands.md', '../../docs/settings.md')
run_target('update-manual', command: [farheap_manual, 'update', pages_with_generated_parts])

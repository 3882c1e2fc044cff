test(
  'top-screen',
  executable(
    'top_screen_test', 'top_screen_test.cpp',
    link_with: cli_lib, dependencies: [criterion_dep, cli_deps], cpp_args: '-O0',
  ),
  suite: 'unit', timeout: 60,
)
test('manual', farheap_manual, args: ['check', pages_with_generated_parts], suite: 'unit', timeout: 60)

if with_preload
  cli_subjects = [
    executable('holder', 'holder.c'),
    executable('static-program', 'unpageable.c', link_args: '-static'),
    man_pages, bash_completion,
  ]
  cli_test = executable(
    'cli_test',
    'doctor_test.cpp', 'help_test.cpp', 'jobs_test.cpp', 'limits_test.cpp', 'run_test.cpp', 'watch_test.cpp',
    link_with: cli_lib, dependencies: [criterion_dep, support_dep, cli_deps], cpp_args: '-O0',
  )
  test(
    'cli', cli_test, args: ['--filter', '@(doctor|help|limits|run|watch)/*'],
    depends: product + cli_subjects, suite: 'process', timeout: 600,
  )
  test(
    'cli-jobs', cli_test, args: ['--filter', '@(jobs|thrashing)/*'],
    depends: product + cli_subjects + benchmark_programs, suite: 'long', timeout: 1200,
  )
  benchmark('miss-curve', cli_test, args: ['--verbose', '--filter', 'estimate/*'], depends: product, timeout: 900)
  test(
    'cli-guest', cli_test, args: ['--jobs=1', '--filter', 'doctor_in_guest/*'],
    depends: product, suite: 'guest-long', timeout: 400,
  )
endif

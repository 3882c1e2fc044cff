# Every test names a suite and a timeout; docs/contributing.md says what each suite is for.
criterion_dep = dependency('criterion')

# Left out of a bare `meson test`: tests/run starts the guest, and .ci/run makes the sanitized builds.
add_test_setup('quick', exclude_suites: ['long', 'guest', 'guest-long', 'tsan', 'fuzz'], is_default: true)
add_test_setup('any')

# By default a finding ends libFuzzer with 77, which is the status of a skip.
fuzzer_args = ['-seed=1', '-error_exitcode=1']
fuzzer_dep = disabler()
if get_option('fuzzers')
  fuzzer_dep = declare_dependency(link_args: '-fsanitize=fuzzer')
endif

subdir('support')
subdir('agent')
if with_preload
  product = [farheap_command, farheap_library, farheap_agent]
  subdir('semantics')
  subdir('programs')
  subdir('workloads')
  subdir('failures')
  subdir('caps')
  subdir('packaging')
endif
if meson.can_run_host_binaries()
  subdir('cli')
endif
subdir('command_line')
subdir('pool')
subdir('sim')
subdir('settings')
subdir('stats')
subdir('transport')
subdir('store')
subdir('api')
subdir('paging')

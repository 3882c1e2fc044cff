test(
  'calls-fuzz', executable('calls_fuzz', 'calls_fuzz.cpp', dependencies: [fuzzer_dep, agent_dep]),
  args: [fuzzer_args, '-runs=3000', '-max_len=512'], suite: 'fuzz', timeout: 300,
)

test(
  'worker-pool', executable('worker_pool_exercise', 'worker_pool_exercise.cpp', dependencies: agent_dep),
  suite: ['unit', 'tsan'], timeout: 120,
)

if with_preload
  forced_agent = executable('forced-agent', agent_main, 'forced_team.cpp', dependencies: agent_dep)
else
  # .ci/run puts it beside the plain build's library, which cannot be sanitized.
  executable('sanitized-agent', agent_main, 'forced_team.cpp', 'sanitizer_options.cpp', dependencies: agent_dep)
endif

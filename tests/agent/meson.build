test(
  'calls-fuzz', executable('calls_fuzz', 'calls_fuzz.cpp', dependencies: [fuzzer_dep, agent_dep]),
  args: [fuzzer_args, '-runs=3000', '-max_len=512'], suite: 'fuzz', timeout: 300,
)

# .ci/run puts it beside the plain build's library, which cannot be sanitized.
if not with_preload
  executable('sanitized-agent', agent_main, 'sanitizer_options.cpp', dependencies: agent_dep)
endif

transport_sources += files(
  'agent.cpp', 'node_agent.cpp', 'node_mailbox.cpp', 'remote.cpp', 'roster.cpp', 'sodium_cipher.cpp', 'spill_agent.cpp',
  'spill_files.cpp',
)

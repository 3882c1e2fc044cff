transport_sources += files(
  'agent.cpp', 'mailbox.cpp', 'node_agent.cpp', 'remote.cpp', 'roster.cpp', 'sodium_cipher.cpp', 'spill_agent.cpp',
  'spill_files.cpp',
)

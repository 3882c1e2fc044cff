transport_sources += files(
  'backend.cpp', 'node_backend.cpp', 'node_mailbox.cpp', 'remote.cpp', 'roster.cpp', 'sodium_cipher.cpp', 'spill_backend.cpp',
  'spill_files.cpp',
)

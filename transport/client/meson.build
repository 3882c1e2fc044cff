transport_sources += files(
  'backend.cpp', 'disk_backend.cpp', 'lz4_host.cpp', 'node_backend.cpp', 'node_mailbox.cpp',
  'remote.cpp', 'roster.cpp', 'sealing.cpp',
)

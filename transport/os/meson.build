transport_sources += files(
  'descriptor.cpp',
  'entropy.cpp',
  'io_queue.cpp',
  'library.cpp',
  'mapping.cpp',
  'old_glibc.cpp',
  'peer_user.cpp',
  'poller.cpp',
  'socket.cpp',
  'system_error.cpp',
)

transport_sources += files(
  'admin.cpp', 'connection.cpp', 'departure.cpp', 'drain.cpp', 'member.cpp', 'peers.cpp', 'replica_thread.cpp',
  'requests.cpp',
)

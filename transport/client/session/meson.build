transport_sources += files(
  'client_areas.cpp',
  'client_session.cpp',
  'handshake.cpp',
  'link.cpp',
)

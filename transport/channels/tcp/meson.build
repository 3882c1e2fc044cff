transport_sources += files(
  'client_lane.cpp',
  'tcp_channel.cpp',
)

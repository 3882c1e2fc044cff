transport_sources += files(
  'frame_stream.cpp',
)

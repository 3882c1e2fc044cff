transport_sources += files(
  'shared_areas.cpp',
  'shared_words.cpp',
  'shm_channel.cpp',
)

transport_sources += files(
  'file_runs.cpp',
  'shared_areas.cpp',
  'shared_words.cpp',
  'shm_channel.cpp',
)

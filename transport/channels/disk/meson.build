transport_sources += files('disk_channel.cpp', 'disk_file.cpp', 'spill_directory.cpp')

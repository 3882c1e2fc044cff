transport_sources += files('key.cpp', 'sodium.cpp')

transport_sources += files('key.cpp')

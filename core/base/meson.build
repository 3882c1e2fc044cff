core_sources += files('fingerprint.cpp', 'log.cpp', 'status.cpp')

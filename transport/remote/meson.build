transport_sources += files()

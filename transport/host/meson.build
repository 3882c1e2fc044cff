transport_sources += files('memory_limit.cpp', 'proc_files.cpp', 'userfaultfd_access.cpp')

transport_sources += files(
  'cgroup.cpp', 'eviction_route.cpp', 'job_id.cpp', 'memory_cap.cpp', 'memory_limit.cpp', 'proc_files.cpp',
  'userfaultfd_access.cpp',
)

transport_sources += files(
  'backing.cpp',
  'connections.cpp',
  'dispatcher.cpp',
  'drain_report.cpp',
  'gate.cpp',
  'inventory.cpp',
  'lane.cpp',
  'lender.cpp',
  'listener.cpp',
  'memory_worker.cpp',
  'node.cpp',
  'tenants.cpp',
)

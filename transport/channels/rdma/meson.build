transport_sources += files(
  'device.cpp',
  'port_choice.cpp', 'queue_pairs.cpp',
  'rdma_channel.cpp',
  'responder.cpp',
  'send_queue.cpp',
  'verbs.cpp',
)

transport_sources += files(
  'device.cpp',
  'queue_pairs.cpp',
  'rdma_channel.cpp',
  'responder.cpp',
  'send_queue.cpp',
  'verbs.cpp',
)

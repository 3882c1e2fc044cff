core_sources += files(
  'transfer/read_repair.cpp', 'transfer/transfer_scheduler.cpp', 'nodes/node_link.cpp', 'nodes/node_set.cpp', 'transfer/replicator.cpp', 'slots/slab_table.cpp', 'slots/slot_map.cpp',
  'transfer/staged_channel.cpp', 'store.cpp', 'slots/slab_allocator.cpp',
)

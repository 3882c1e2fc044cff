core_sources += files(
  'nodes/node_link.cpp', 'nodes/node_set.cpp',
  'slots/compaction_policy.cpp', 'slots/packing.cpp', 'slots/slab_allocator.cpp', 'slots/slab_table.cpp',
  'slots/slot_map.cpp',
  'transfer/read_repair.cpp', 'transfer/replicator.cpp', 'transfer/staged_channel.cpp',
  'transfer/transfer_scheduler.cpp',
  'tier/bundler.cpp', 'tier/cells.cpp', 'tier/record_table.cpp', 'tier/tier_policy.cpp', 'tier/tiered_store.cpp',
  'store.cpp',
)

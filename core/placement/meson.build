core_sources += files(
  'mender.cpp', 'mover.cpp', 'node_link.cpp', 'node_set.cpp', 'rebuilder.cpp', 'slab_table.cpp', 'slot_map.cpp',
  'staged_channel.cpp', 'store.cpp', 'supply.cpp',
)

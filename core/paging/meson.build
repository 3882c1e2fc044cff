core_sources += files(
  'evict/evictor.cpp', 'evict/replacement.cpp', 'evict/return_rates.cpp',
  'fetch/fetcher.cpp', 'fetch/history.cpp', 'fetch/neighbours.cpp', 'fetch/prefetcher.cpp', 'fetch/streams.cpp',
  'table/page_table.cpp', 'table/range_map.cpp',
  'pager.cpp', 'pager_mappings.cpp', 'transfer_pool.cpp',
)

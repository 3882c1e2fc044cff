core_sources += files(
  'evict/evictor.cpp', 'fetch/fetcher.cpp', 'fetch/neighbours.cpp', 'table/page_table.cpp', 'pager.cpp', 'pager_mappings.cpp',
  'fetch/prefetcher.cpp', 'table/range_map.cpp', 'evict/replacement.cpp', 'evict/return_rates.cpp', 'fetch/streams.cpp',
)

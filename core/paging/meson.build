core_sources += files(
  'evictor.cpp', 'fetcher.cpp', 'neighbours.cpp', 'page_table.cpp', 'pager.cpp', 'pager_mappings.cpp',
  'prefetcher.cpp', 'region_map.cpp', 'replacement.cpp', 'return_rates.cpp', 'streams.cpp',
)

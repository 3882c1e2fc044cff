preload_sources = []
subdir('observe')

core_sources += files('node_url.cpp', 'parse.cpp', 'quantities.cpp', 'spelling.cpp', 'table.cpp', 'text.cpp')

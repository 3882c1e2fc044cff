core_sources += files('budget.cpp', 'shares.cpp')

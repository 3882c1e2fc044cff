core_sources += files('member.cpp', 'shares.cpp')

core_sources += files('advice.cpp', 'json_writer.cpp', 'miss_curve.cpp', 'plain_text.cpp', 'snapshot.cpp')

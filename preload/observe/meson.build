preload_sources += files('job.cpp', 'job_budget.cpp', 'observer.cpp', 'shared_file.cpp', 'stats_page.cpp')

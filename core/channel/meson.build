core_sources += files('calibrated_policy.cpp', 'gap_estimator.cpp', 'instruction.cpp', 'threshold_tuner.cpp')

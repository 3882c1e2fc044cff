criterion_dep = dependency('criterion')

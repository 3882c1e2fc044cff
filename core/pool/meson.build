core_sources += files(
  'acceptor_link.cpp', 'change.cpp', 'follower.cpp', 'learner.cpp', 'log_layout.cpp', 'membership.cpp',
  'proposer.cpp', 'replica.cpp',
)

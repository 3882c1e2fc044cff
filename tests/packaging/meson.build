test('packages', find_program('clean-root'), depends: product, suite: 'long', timeout: 900)

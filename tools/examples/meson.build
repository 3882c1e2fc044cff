example_files = ['example.h', 'jacobi.h']
examples = []
foreach name : ['jacobi_processes', 'jacobi_threads', 'lookups', 'pingpong']
  example_files += name + '.c'
  examples += executable(name, name + '.c', dependencies: [api_dep, threads_dep], build_by_default: get_option('tests'))
endforeach
install_data(example_files, install_dir: get_option('datadir') / 'doc/farheap/examples', install_tag: 'doc')

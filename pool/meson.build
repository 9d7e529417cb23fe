subdir('guest')
subdir('runtime')

pool_lib = static_library(
  'pool',
  files(run_command('sh', '-c', 'ls *.c', check: true).stdout().split()),
  guest_sources,
  runtime_sources,
  include_directories: top,
  implicit_include_directories: false,
  dependencies: [libevent, libseccomp],
)

base_lib = static_library(
  'base',
  files(run_command('sh', '-c', 'ls *.c', check: true).stdout().split()),
  include_directories: top,
  implicit_include_directories: false,
  dependencies: [libevent, threads],
)

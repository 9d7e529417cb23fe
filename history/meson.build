history_lib = static_library(
  'history',
  files(run_command('sh', '-c', 'ls *.c', check: true).stdout().split()),
  include_directories: top,
  implicit_include_directories: false,
  dependencies: [nettle, sqlite],
  link_with: folder_lib,
)

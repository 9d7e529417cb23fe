folder_lib = static_library(
  'folder',
  files(run_command('sh', '-c', 'ls *.c', check: true).stdout().split()),
  include_directories: top,
  implicit_include_directories: false,
)

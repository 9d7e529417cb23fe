pcre2 = declare_dependency(
  compile_args: '-DPCRE2_CODE_UNIT_WIDTH=8',
  dependencies: dependency('libpcre2-8', version: '>= 10.34'),
)

base_lib = static_library(
  'base',
  files(run_command('sh', '-c', 'ls *.c', check: true).stdout().split()),
  include_directories: top,
  implicit_include_directories: false,
  dependencies: [libevent, pcre2, threads],
)

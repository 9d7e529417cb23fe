subdir('codemode')

daemon_lib = static_library(
  'daemon',
  codemode_sources,
  files(run_command('sh', '-c', 'ls *.c */*.c | grep -vE "^(main|env/systemd)"', check: true).stdout().split()),
  files(libsystemd.found() ? 'env/systemd.c' : 'env/systemd_none.c'),
  include_directories: top,
  implicit_include_directories: false,
  dependencies: [libcurl, libevent, libsystemd, sqlite],
)

subdir('codemode')
subdir('kb')
subdir('net')
subdir('tools')
subdir('upstream')

daemon_lib = static_library(
  'daemon',
  codemode_sources,
  kb_sources,
  net_sources,
  tools_sources,
  upstream_sources,
  files(run_command('sh', '-c', 'ls *.c | grep -vE "^(service|main)"', check: true).stdout().split()),
  files(libsystemd.found() ? 'service.c' : 'service_none.c'),
  include_directories: top,
  implicit_include_directories: false,
  dependencies: [libcurl, libevent, libsystemd, sqlite],
)

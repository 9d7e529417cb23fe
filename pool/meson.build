subdir('guest')
subdir('runtime')

pool_lib = static_library(
  'pool',
  files(
    'branch.c',
    'breach.c',
    'cgroup.c',
    'enforcement.c',
    'guest.c',
    'job.c',
    'launcher.c',
    'meter.c',
    'mounts.c',
    'pool.c',
    'sandbox.c',
    'site.c',
    'spec.c',
    'syscalls.c',
    'trust.c',
    'zone.c',
  ),
  guest_sources,
  runtime_sources,
  include_directories: top,
  implicit_include_directories: false,
  dependencies: [libevent, libseccomp],
)

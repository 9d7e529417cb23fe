pcre2 = declare_dependency(
  compile_args: '-DPCRE2_CODE_UNIT_WIDTH=8',
  dependencies: dependency('libpcre2-8', version: '>= 10.34'),
)

base_lib = static_library(
  'base',
  files(
    'base64.c',
    'buf.c',
    'child.c',
    'cpus.c',
    'credentials.c',
    'error.c',
    'file.c',
    'free_space.c',
    'log.c',
    'mem.c',
    'offload.c',
    'paths.c',
    'pattern.c',
    'regex_syntax.c',
    'spawn.c',
    'strv.c',
    'text.c',
    'timer.c',
    'units.c',
    'utf8.c',
    'work_queue.c',
  ),
  include_directories: top,
  implicit_include_directories: false,
  dependencies: [libevent, pcre2, threads],
)

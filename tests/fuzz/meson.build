fuzz_lib = static_library(
  'fuzz',
  files(
    '../../client/install/jsonc.c',
    '../../client/install/syntax.c',
    '../../client/install/toml.c',
    'config.c',
    'events.c',
    'frames.c',
    'fuzz.c',
    'guest.c',
    'hosts.c',
    'install.c',
    'json.c',
    'services.c',
    'text.c',
  ),
  include_directories: top,
  implicit_include_directories: false,
  link_with: [daemon_lib, history_lib, pool_lib, db_lib, proto_lib, base_lib],
  dependencies: [libevent, libm, sqlite],
  build_by_default: false,
)
fuzz_seeds = meson.current_source_dir() / 'seeds'

if get_option('fuzz')
  executable(
    'fuzzer',
    'libfuzzer.c',
    include_directories: top,
    link_with: fuzz_lib,
    link_args: '-fsanitize=fuzzer',
  )
endif

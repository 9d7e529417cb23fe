criterion = dependency('criterion', required: get_option('tests'))

if criterion.found()
  unit_tests = executable(
    'unit-tests',
    files(
      'test_allowlist.c',
      'test_base.c',
      'test_daemon.c',
      'test_database.c',
      'test_json.c',
      'test_launcher.c',
      'test_properties.c',
      'test_streams.c',
      'test_upstream.c',
    ),
    include_directories: top,
    c_args: '-DSEEDS="@0@"'.format(fuzz_seeds),
    link_with: [fuzz_lib, daemon_lib, pool_lib, db_lib, proto_lib, base_lib],
    dependencies: [criterion, libevent, sqlite],
  )
  test('unit', unit_tests)
endif

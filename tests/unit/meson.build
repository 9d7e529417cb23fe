criterion = dependency('criterion', required: get_option('tests'))

if criterion.found()
  unit_tests = executable(
    'unit-tests',
    files(run_command('sh', '-c', 'ls *.c', check: true).stdout().split()),
    include_directories: top,
    c_args: '-DSEEDS="@0@"'.format(fuzz_seeds),
    link_with: [fuzz_lib, daemon_lib, history_lib, folder_lib, pool_lib, db_lib, proto_lib, base_lib],
    dependencies: [criterion, libevent, sqlite],
  )
  test('unit', unit_tests)
endif

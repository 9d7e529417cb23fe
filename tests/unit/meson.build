criterion = dependency('criterion', required: get_option('tests'))

if criterion.found()
  unit_tests = executable(
    'unit-tests',
    files(
      'test_allowlist.c',
      'test_base.c',
      'test_call.c',
      'test_config.c',
      'test_credentials.c',
      'test_daemon.c',
      'test_database.c',
      'test_error.c',
      'test_git_config.c',
      'test_json.c',
      'test_launcher.c',
      'test_pattern.c',
      'test_policy.c',
      'test_properties.c',
      'test_queue.c',
      'test_redaction.c',
      'test_render.c',
      'test_repair.c',
      'test_streams.c',
      'test_syscall_filter.c',
      'test_terminal.c',
      'test_unread_output.c',
      'test_upstream.c',
    ),
    include_directories: top,
    c_args: '-DSEEDS="@0@"'.format(fuzz_seeds),
    link_with: [fuzz_lib, daemon_lib, history_lib, folder_lib, pool_lib, db_lib, proto_lib, base_lib],
    dependencies: [criterion, libevent, sqlite],
  )
  test('unit', unit_tests)
endif

runtime_sources = files(run_command('sh', '-c', 'ls *.c', check: true).stdout().split())

runtime_sources += custom_target(
  input: 'pod_entrypoint.py',
  output: 'pod_entrypoint.c',
  command: [embed, '@OUTPUT@', 'pod_entrypoint', '@INPUT@'],
)

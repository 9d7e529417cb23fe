runtime_sources = files(run_command('sh', '-c', 'ls *.c', check: true).stdout().split())

runtime_sources += custom_target(
  input: 'pod_door.py',
  output: 'pod_door.c',
  command: [embed, '@OUTPUT@', 'pod_door', '@INPUT@'],
)

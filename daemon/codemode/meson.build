codemode_sources = files(run_command('sh', '-c', 'ls *.c', check: true).stdout().split())
codemode_sources += custom_target(
  input: 'helpers.md',
  output: 'helpers.c',
  command: [embed, '@OUTPUT@', 'manual_text', '@INPUT@'],
)

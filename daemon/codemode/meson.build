codemode_sources = files(
  'bridge.c',
  'docs.c',
  'inner.c',
  'manual.c',
  'saved.c',
  'search.c',
  'task.c',
)
codemode_sources += custom_target(
  input: 'helpers.md',
  output: 'helpers.c',
  command: [embed, '@OUTPUT@', 'manual_text', '@INPUT@'],
)

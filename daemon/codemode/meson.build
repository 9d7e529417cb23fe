codemode_sources = custom_target(
  input: 'helpers.md',
  output: 'helpers.c',
  command: [embed, '@OUTPUT@', 'manual_text', '@INPUT@'],
)

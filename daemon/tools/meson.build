tools_sources = files(
  'files.c',
  'kb.c',
  'kb_wording.c',
  'run_command.c',
  'run_python.c',
  'search_provider.c',
  'table.c',
  'web_fetch.c',
  'web_search.c',
)

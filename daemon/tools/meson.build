tools_sources = files(
  'files.c',
  'kb.c',
  'kb_wording.c',
  'list_files.c',
  'run_command.c',
  'run_python.c',
  'search_provider.c',
  'table.c',
  'web_fetch.c',
  'web_search.c',
)

db_lib = static_library(
  'db',
  files(
    'audit.c',
    'audit_format.c',
    'audit_prune.c',
    'audit_query.c',
    'catalogue.c',
    'checkpointer.c',
    'database.c',
    'ranking.c',
    'saved_tools.c',
  ),
  include_directories: top,
  implicit_include_directories: false,
  dependencies: [sqlite, threads],
)

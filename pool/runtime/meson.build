runtime_sources = files(
  'bwrap.c',
  'host_python.c',
  'runtime.c',
  'stage.c',
)

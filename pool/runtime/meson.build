runtime_sources = files(
  'bwrap.c',
  'command.c',
  'container.c',
  'docker.c',
  'engine.c',
  'host_python.c',
  'image.c',
  'machine.c',
  'podman.c',
  'roster.c',
  'runtime.c',
  'stage.c',
)

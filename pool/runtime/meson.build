runtime_sources = files(
  'bwrap.c',
  'command.c',
  'container.c',
  'docker.c',
  'engine.c',
  'etc.c',
  'etc_links.c',
  'etc_private.c',
  'host_python.c',
  'image.c',
  'kubernetes.c',
  'machine.c',
  'pod.c',
  'pod_state.c',
  'podman.c',
  'roster.c',
  'runtimes.c',
  'stage.c',
)

runtime_sources += custom_target(
  input: 'pod_door.py',
  output: 'pod_door.c',
  command: [embed, '@OUTPUT@', 'pod_door', '@INPUT@'],
)

runtime_sources = files(
  'bwrap.c',
  'command.c',
  'container.c',
  'docker.c',
  'engine.c',
  'host_python.c',
  'image.c',
  'kubernetes.c',
  'machine.c',
  'pod.c',
  'podman.c',
  'roster.c',
  'runtimes.c',
  'stage.c',
)

runtime_sources += custom_target(
  input: '../guest/pod.py',
  output: 'guest_pod.c',
  command: [embed, '@OUTPUT@', 'guest_pod', '@INPUT@'],
)

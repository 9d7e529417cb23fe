runtime_sources = files(
  'bwrap.c',
  'claim.c',
  'command.c',
  'container.c',
  'container_tracker.c',
  'containers_conf.c',
  'docker.c',
  'engine.c',
  'etc.c',
  'etc_links.c',
  'etc_private.c',
  'image.c',
  'kubernetes.c',
  'machine.c',
  'mount_staging.c',
  'pod.c',
  'pod_state.c',
  'podman.c',
  'runtimes.c',
)

runtime_sources += custom_target(
  input: 'pod_entrypoint.py',
  output: 'pod_entrypoint.c',
  command: [embed, '@OUTPUT@', 'pod_entrypoint', '@INPUT@'],
)

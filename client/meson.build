client_lib = static_library(
  'client',
  files('autostart.c', 'connection.c', 'options.c'),
  include_directories: top,
  implicit_include_directories: false,
)

shim_sources = files('relay.c', 'shim.c')

ctl_sources = files(
  'audit/export.c',
  'audit/list.c',
  'audit/prune.c',
  'audit/replay.c',
  'audit/report.c',
  'audit/show.c',
  'audit/source.c',
  'ctl.c',
  'foreground.c',
  'table.c',
  'verb.c',
  'verbs/approvals.c',
  'verbs/audit.c',
  'verbs/config.c',
  'verbs/doctor.c',
  'verbs/exec.c',
  'verbs/kill.c',
  'verbs/reload.c',
  'verbs/run.c',
  'verbs/servers.c',
  'verbs/sessions.c',
  'verbs/status.c',
  'verbs/stop.c',
  'verbs/top.c',
)

client_lib = static_library(
  'client',
  files('autostart.c', 'complain.c', 'connection.c'),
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
  'doctor/pods.c',
  'doctor/probe.c',
  'foreground.c',
  'input.c',
  'inspect.c',
  'install/clients.c',
  'install/entry.c',
  'install/jsonc.c',
  'install/rewrite.c',
  'install/syntax.c',
  'install/toml.c',
  'kb/export.c',
  'kb/import.c',
  'kb/reading.c',
  'kb/remote.c',
  'table.c',
  'verb.c',
)

# In the order of --help. verbs/NAME.c defines NAME_verb.
verbs = [
  'run',
  'exec',
  'status',
  'sessions',
  'top',
  'kill',
  'audit',
  'approvals',
  'servers',
  'kb',
  'config',
  'install',
  'doctor',
  'reload',
  'stop',
  'help',
]
rows = []
foreach verb : verbs
  ctl_sources += files('verbs' / verb + '.c')
  rows += 'VERB(@0@)'.format(verb)
endforeach
configure_file(output: 'verb_list.h', configuration: {'VERB_LIST': ' '.join(rows)})

client_lib = static_library(
  'client',
  files('autostart.c', 'complain.c', 'connection.c', 'mount_option.c', 'project.c'),
  include_directories: top,
  implicit_include_directories: false,
)

shim_sources = files('relay.c', 'shim.c')

ctl_sources = files(run_command('sh', '-c', 'ls *.c audit/*.c batch/*.c copy/*.c diff/*.c doctor/*.c install/*.c kb/*.c | grep -vE "^(autostart|complain|connection|mount_option|project|relay|shim).c"', check: true).stdout().split())

# In the order of --help. verbs/NAME.c defines NAME_verb.
verbs = [
  'run',
  'exec',
  'batch',
  'cp',
  'status',
  'sessions',
  'workspace',
  'top',
  'kill',
  'audit',
  'diff',
  'undo',
  'approvals',
  'network',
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

# Everything goes under the prefix, so these folders are not taken from systemd's pkg-config file.

apparmor_dir = get_option('datadir') / 'sandboxd'
install_data('sandboxd.apparmor', install_dir: apparmor_dir)
custom_target(
  input: 'sandboxd.apparmor',
  output: 'sandboxd.apparmor4',
  command: [find_program('sed'), '-e', 's|<abi/3.0>|<abi/4.0>|', '-e', 's|#4 ||', '@INPUT@'],
  capture: true,
  install: true,
  install_dir: apparmor_dir,
)
install_data('bwrap', install_dir: get_option('libexecdir') / 'sandboxd', install_mode: 'rwxr-xr-x')

# The units need a daemon that takes its socket from systemd and reports when it is ready.
if not dependency('libsystemd', required: get_option('systemd')).found()
  subdir_done()
endif

# The user manager searches ~/.local/share, but not ~/.local/lib.
user_unit_base = get_option('prefix').startswith('/usr') ? 'lib' : get_option('datadir')

foreach manager, base : {'system': 'lib', 'user': user_unit_base}
  service = configure_file(
    input: manager / 'sandboxd.service.in',
    output: manager + '.service',
    configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  )
  install_data(
    [service, manager / 'sandboxd.socket'],
    rename: ['sandboxd.service', 'sandboxd.socket'],
    install_dir: base / 'systemd' / manager,
  )
endforeach

install_data('sandboxd.sysusers', rename: 'sandboxd.conf', install_dir: 'lib/sysusers.d')

project(
  'sandboxd',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 0.61',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DVERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-Wformat=2',
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wmissing-prototypes',
    '-Wvla',
    '-Wno-unused-parameter',
    '-Wno-missing-field-initializers',
    '-fstack-protector-strong',
  ),
  language: 'c',
)
add_project_link_arguments(cc.get_supported_link_arguments('-Wl,-z,relro,-z,now'), language: 'c')
if get_option('fuzz')
  add_project_arguments('-fsanitize=fuzzer-no-link', '-fno-sanitize-recover=all', language: 'c')
endif

libcurl = dependency('libcurl', version: '>= 7.68')
libevent = dependency('libevent_core', version: '>= 2.1')
libm = cc.find_library('m', required: false)
libseccomp = dependency('libseccomp', version: '>= 2.5.2')
libsystemd = dependency('libsystemd', required: get_option('systemd'))
nettle = dependency('nettle', version: '>= 3.4')
sqlite = dependency('sqlite3', version: '>= 3.37')
threads = dependency('threads')
yajl = dependency('yajl', version: '>= 2.1')

top = include_directories('.')
embed = executable('embed', 'tools/embed.c', native: true, override_options: ['b_sanitize=none'])

# Each layer may include only those above it in this list.
subdir('base')
subdir('proto')
subdir('cli')
subdir('db')
subdir('pool')
subdir('folder')
subdir('history')
subdir('daemon')
subdir('client')

# The programs stand side by side here as they do in bin/, which is how a shim finds the daemon.
sandboxd = executable(
  'sandboxd',
  'daemon/main.c',
  link_with: [daemon_lib, history_lib, folder_lib, pool_lib, db_lib, cli_lib, proto_lib, base_lib],
  install: true,
)
sandbox_mcp = executable(
  'sandbox-mcp',
  shim_sources,
  link_with: [client_lib, cli_lib, proto_lib, base_lib],
  install: true,
)
sandbox_shell = executable(
  'sandbox-shell',
  shell_sources,
  link_with: [client_lib, cli_lib, proto_lib, base_lib],
  install: true,
)
sandboxctl = executable(
  'sandboxctl',
  ctl_sources,
  dependencies: nettle,
  link_with: [client_lib, history_lib, db_lib, cli_lib, proto_lib, base_lib],
  install: true,
)

# Each program writes its own manual page.
if meson.can_run_host_binaries()
  pages = {
    'sandboxd.8': sandboxd,
    'sandbox-mcp.1': sandbox_mcp,
    'sandbox-shell.1': sandbox_shell,
    'sandboxctl.1': sandboxctl,
  }
  foreach page, program : pages
    custom_target(
      output: page,
      command: [program, '--manual'],
      capture: true,
      install: true,
      install_dir: get_option('mandir') / 'man' + page.split('.')[1],
    )
  endforeach
else
  warning('No manual pages: a cross build needs an exe_wrapper, such as qemu-user, to make them.')
endif

subdir('systemd')
subdir('tests/fuzz')
subdir('tests/unit')

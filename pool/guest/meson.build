# Most modules are compiled when a sandbox starts, and loaded when a process imports them.
# These stay text until then. Each worker that imports one compiles it anew, at about a
# millisecond for a hundred lines, which is too slow for the modules behind common calls.
kept_as_text = [
  'archive',
  'web',
  'files/gitignore.py',
  'files/globs.py',
  'files/search.py',
  'init/bulk.py',
  'init/engine_check.py',
  'init/http_head.py',
  'init/proxy.py',
  'init/setup_pod.py',
  'init/tunnel.py',
]

compiled_modules = ['lazy_import.py']
text_modules = []
foreach path : run_command('sh', '-c', 'ls */[a-z]*.py', check: true).stdout().split()
  if path in kept_as_text or path.split('/')[0] in kept_as_text
    text_modules += path
  else
    compiled_modules += path
  endif
endforeach

guest_sources = [
  custom_target(
    input: 'boot.py',
    output: 'boot.c',
    command: [embed, '@OUTPUT@', 'guest_boot', '@INPUT@'],
  ),
  custom_target(
    input: compiled_modules,
    output: 'compiled_modules.c',
    command: [embed, '@OUTPUT@', 'guest_compiled', '--modules', '@CURRENT_SOURCE_DIR@', '@INPUT@'],
  ),
  custom_target(
    input: text_modules,
    output: 'text_modules.c',
    command: [embed, '@OUTPUT@', 'guest_text', '--modules', '@CURRENT_SOURCE_DIR@', '@INPUT@'],
  ),
]

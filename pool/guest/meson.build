guest_sources = [
  custom_target(
    input: 'boot.py',
    output: 'boot.c',
    command: [embed, '@OUTPUT@', 'guest_boot', '@INPUT@'],
  ),
  custom_target(
    # They are loaded in this order, so each comes after those that it imports.
    input: files(
      'wire.py',
      'kernel.py',
      'procs.py',
      'folders.py',
      'link.py',
      'shutdown.py',
      'script.py',
      'archive.py',
      'worker.py',
      'loop.py',
      'handle.py',
      'call.py',
      'contexts.py',
      'setup.py',
      'init.py',
    ),
    output: 'modules.c',
    command: [embed, '@OUTPUT@', 'guest_modules', '@INPUT@'],
  ),
]

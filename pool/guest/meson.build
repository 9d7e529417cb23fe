guest_sources = [
  custom_target(
    input: 'boot.py',
    output: 'boot.c',
    command: [embed, '@OUTPUT@', 'guest_boot', '@INPUT@'],
  ),
  custom_target(
    # These are compiled when a sandbox starts, and loaded when a process imports them.
    input: files(run_command('sh', '-c', 'ls *.py | grep -vE "^(archive|archive_format|packing|unpacking|browser|css|download|extras|fetch|gitignore|globs|heads|in_pod|markup|prose|proxy|readable|tunnel|web_charsets|boot|__init__).py"', check: true).stdout().split()),
    output: 'modules.c',
    command: [embed, '@OUTPUT@', 'guest_modules', '--named', '@INPUT@'],
  ),
  custom_target(
    # These stay text until a process imports them. Each worker that does so compiles them anew,
    # at about a millisecond for a hundred lines, which is too slow for the file tools.
    input: files(run_command('sh', '-c', 'ls *.py | grep -E "^(archive|archive_format|packing|unpacking|browser|css|download|extras|fetch|gitignore|globs|heads|in_pod|markup|prose|proxy|readable|tunnel|web_charsets).py"', check: true).stdout().split()),
    output: 'deferred.c',
    command: [embed, '@OUTPUT@', 'guest_deferred', '--named', '@INPUT@'],
  ),
]

cli_lib = static_library(
  'cli',
  files('complete.c', 'help.c', 'options.c', 'program.c', 'program_table.c', 'suggest.c'),
  include_directories: top,
  implicit_include_directories: false,
)

# bash and fish load a file by the name of the command.
foreach program : ['sandboxctl', 'sandbox-mcp', 'sandbox-shell', 'sandboxd']
  install_data(
    'completions/bash',
    rename: program,
    install_dir: get_option('datadir') / 'bash-completion/completions',
  )
  install_data(
    'completions/fish',
    rename: program + '.fish',
    install_dir: get_option('datadir') / 'fish/vendor_completions.d',
  )
endforeach
install_data(
  'completions/zsh',
  rename: '_sandboxctl',
  install_dir: get_option('datadir') / 'zsh/site-functions',
)

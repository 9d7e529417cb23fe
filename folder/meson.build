folder_lib = static_library(
  'folder',
  files(
    'beneath.c',
    'file_watch.c',
    'git.c',
    'helper.c',
    'launch_mounts.c',
    'mounter.c',
    'protection.c',
    'survey.c',
    'tree.c',
    'unnamed.c',
    'view.c',
    'watch.c',
  ),
  include_directories: top,
  implicit_include_directories: false,
)

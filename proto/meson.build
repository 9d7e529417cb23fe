proto_lib = static_library(
  'proto',
  files(
    'frame.c',
    'hello.c',
    'json.c',
    'json_parse.c',
    'jsonrpc.c',
    'lines.c',
    'revision.c',
    'skim.c',
    'sse.c',
    'stream.c',
    'toon.c',
  ),
  include_directories: top,
  implicit_include_directories: false,
  dependencies: [libevent, yajl],
)

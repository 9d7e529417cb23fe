net_sources = files(
  'address.c',
  'allowlist.c',
  'dial.c',
  'grants.c',
  'http.c',
  'lookup.c',
  'tunnel.c',
)

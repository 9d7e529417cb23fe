net_sources = files(
  'address.c',
  'allowlist.c',
  'dial.c',
  'http.c',
  'lookup.c',
  'tunnel.c',
)

net_sources = files(
  'address.c',
  'allowlist.c',
  'dial.c',
  'gateway.c',
  'http.c',
  'lookup.c',
  'provider.c',
  'tunnel.c',
)

net_sources = files(
  'http.c',
)

upstream_sources = files(
  'alias.c',
  'conversation.c',
  'definition.c',
  'fleet.c',
  'lineup.c',
  'listing.c',
  'mirror.c',
  'server.c',
  'stdio.c',
  'streamable.c',
  'surroundings.c',
  'transport.c',
)

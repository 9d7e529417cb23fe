kb_sources = files(
  'embedder.c',
  'embeddings.c',
  'knowledge.c',
  'operations.c',
  'shelf.c',
)

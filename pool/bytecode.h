/* The guest's bytecode, kept so that it is compiled once and not at every start.
 *
 * Bytecode is code. It is taken only from a sandbox that is still starting, and given only to
 * sandboxes that run the same interpreter from the same files. */
#pragma once

#include "pool/spec.h"

#define BYTECODE_MAX (4 * MIB)

struct bytecode_cache;

struct bytecode_cache *bytecode_cache_new(void);
void bytecode_cache_clear(struct bytecode_cache *cache);
void bytecode_cache_free(struct bytecode_cache *cache);

/* The key of a sandbox whose interpreter reports this version. The caller frees it. NULL if the
 * sandbox's bytecode must not be kept. */
char *bytecode_key(const struct spec *spec, const char *version);
/* NULL if there is none. It is valid until the next change to the cache. */
const struct buf *bytecode_find(struct bytecode_cache *cache, const char *key);
void bytecode_store(struct bytecode_cache *cache, const char *key, const char *code, size_t length);

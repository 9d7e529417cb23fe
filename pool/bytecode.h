/* The guest's bytecode, kept so that it is compiled once and not at every start.
 *
 * Bytecode is code. It is taken only from a sandbox that is still starting, and given only to
 * sandboxes that run the same interpreter from the same files. */
#pragma once

#include "pool/spec.h"

#define BYTECODE_MAX (4 * MIB)

struct bytecode {
    char *version; /* as its interpreter reported it */
    int fd;        /* a sealed file in memory, which sandboxes can share */
    char *data;    /* that file, mapped for reading */
    size_t length;
};

struct bytecode_cache;

/* With a folder, that of the host's own Python outlasts the daemon: see bytecode_file.h. */
struct bytecode_cache *bytecode_cache_new(const char *state_folder);
void bytecode_cache_clear(struct bytecode_cache *cache);
void bytecode_cache_free(struct bytecode_cache *cache);

/* Equal for sandboxes that may share bytecode. The caller frees it. NULL if the sandbox's bytecode
 * must not be kept; the functions below then find and store nothing. */
char *bytecode_key(const struct spec *spec);
/* Without a `version`, the one that was last used. NULL if there is none. It is valid until the
 * next change to the cache. */
const struct bytecode *bytecode_find(struct bytecode_cache *cache, const char *key,
                                     const char *version);
void bytecode_store(struct bytecode_cache *cache, const char *key, const char *version,
                    const char *data, size_t length);

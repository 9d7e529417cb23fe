#include "pool/bytecode.h"

#include "base/list.h"
#include "base/text.h"
#include "pool/runtime.h"

#define ENTRIES_MAX 8

struct entry {
    TAILQ_ENTRY(entry) link;
    char *key;
    struct buf code;
};

struct bytecode_cache {
    TAILQ_HEAD(entry_list, entry) entries; /* the most recently used is first */
    size_t count;
};

struct bytecode_cache *bytecode_cache_new(void)
{
    struct bytecode_cache *cache = mem_alloc(sizeof *cache);
    TAILQ_INIT(&cache->entries);
    return cache;
}

static void trim(struct bytecode_cache *cache, size_t keep)
{
    for (; cache->count > keep; cache->count--) {
        struct entry *oldest = TAILQ_LAST(&cache->entries, entry_list);
        TAILQ_REMOVE(&cache->entries, oldest, link);
        buf_free(&oldest->code);
        free(oldest->key);
        free(oldest);
    }
}

void bytecode_cache_clear(struct bytecode_cache *cache)
{
    trim(cache, 0);
}

void bytecode_cache_free(struct bytecode_cache *cache)
{
    trim(cache, 0);
    free(cache);
}

char *bytecode_key(const struct spec *spec, const char *version)
{
    /* The host's own Python loads nothing that a profile or a workspace chooses. */
    if (!spec->runtime->has_engine && !spec->python && !json_length(spec->mounts))
        return mem_strdup(version);
    /* Any other may load a .pth file that an earlier sandbox wrote to the workspace. */
    if (spec_writes_to_host(spec))
        return NULL;
    autofree char *settings = json_text(spec->settings);
    return mem_printf("%s\n%s", version, settings);
}

const struct buf *bytecode_find(struct bytecode_cache *cache, const char *key)
{
    LIST_EACH (struct entry, entry, &cache->entries) {
        if (!text_equal(entry->key, key))
            continue;
        TAILQ_REMOVE(&cache->entries, entry, link);
        TAILQ_INSERT_HEAD(&cache->entries, entry, link);
        return &entry->code;
    }
    return NULL;
}

void bytecode_store(struct bytecode_cache *cache, const char *key, const char *code, size_t length)
{
    if (!key || bytecode_find(cache, key))
        return;
    struct entry *entry = mem_alloc(sizeof *entry);
    entry->key = mem_strdup(key);
    buf_add(&entry->code, code, length);
    TAILQ_INSERT_HEAD(&cache->entries, entry, link);
    cache->count++;
    trim(cache, ENTRIES_MAX);
}

#include "pool/bytecode.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/list.h"
#include "base/text.h"
#include "pool/bytecode_file.h"
#include "pool/runtime.h"

#define HOST_KEY     ""
#define ENTRIES_MAX  8
#define UNCHANGEABLE (F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL)

struct entry {
    TAILQ_ENTRY(entry) link;
    char *key;
    struct bytecode code;
};

struct bytecode_cache {
    TAILQ_HEAD(entry_list, entry) entries; /* the most recently used is first */
    size_t count;
    char *path; /* or NULL */
};

static void trim(struct bytecode_cache *cache, size_t keep)
{
    for (; cache->count > keep; cache->count--) {
        struct entry *oldest = TAILQ_LAST(&cache->entries, entry_list);
        TAILQ_REMOVE(&cache->entries, oldest, link);
        munmap(oldest->code.data, oldest->code.length);
        close(oldest->code.fd);
        free(oldest->code.version);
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
    free(cache->path);
    free(cache);
}

char *bytecode_key(const struct spec *spec)
{
    if (spec_has_system_python(spec))
        return mem_strdup(HOST_KEY);
    /* Any other may load a .pth file that an earlier sandbox wrote to the workspace. */
    return spec_writes_to_host(spec) ? NULL : json_text(spec->settings);
}

const struct bytecode *bytecode_find(struct bytecode_cache *cache, const char *key,
                                     const char *version)
{
    LIST_EACH (struct entry, entry, &cache->entries) {
        if (!text_equal(entry->key, key) || (version && !text_equal(entry->code.version, version)))
            continue;
        TAILQ_REMOVE(&cache->entries, entry, link);
        TAILQ_INSERT_HEAD(&cache->entries, entry, link);
        return &entry->code;
    }
    return NULL;
}

static void add(struct bytecode_cache *cache, const char *key, const char *version,
                const char *data, size_t length)
{
    autoclose int fd = file_in_memory(data, length);
    bool sealed = fd >= 0 && fcntl(fd, F_ADD_SEALS, UNCHANGEABLE) == 0;
    char *mapped = sealed ? mmap(NULL, length, PROT_READ, MAP_PRIVATE, fd, 0) : MAP_FAILED;
    if (mapped == MAP_FAILED)
        return; /* the next sandbox compiles it again */
    struct entry *entry = mem_alloc(sizeof *entry);
    entry->key = mem_strdup(key);
    entry->code = (struct bytecode){mem_strdup(version), mem_take_fd(&fd), mapped, length};
    TAILQ_INSERT_HEAD(&cache->entries, entry, link);
    cache->count++;
    trim(cache, ENTRIES_MAX);
}

void bytecode_store(struct bytecode_cache *cache, const char *key, const char *version,
                    const char *data, size_t length)
{
    if (!key || bytecode_find(cache, key, version))
        return;
    add(cache, key, version, data, length);
    if (cache->path && text_equal(key, HOST_KEY))
        bytecode_file_write(cache->path, version, data, length);
}

struct bytecode_cache *bytecode_cache_new(const char *state_folder)
{
    struct bytecode_cache *cache = mem_alloc(sizeof *cache);
    TAILQ_INIT(&cache->entries);
    cache->path = state_folder ? mem_printf("%s/guest-bytecode", state_folder) : NULL;
    autobuf struct buf saved = {0};
    if (cache->path && bytecode_file_read(cache->path, &saved)) {
        const char *version = buf_text(&saved);
        size_t start = strlen(version) + 1;
        add(cache, HOST_KEY, version, version + start, saved.length - start);
    }
    return cache;
}

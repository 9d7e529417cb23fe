#include "history/caches.h"

#include <search.h>

#include "base/strv.h"
#include "base/text.h"
#include "folder/beneath.h"
#include "history/exclusions.h"

struct cache {
    ino_t inode;
    char *identity; /* since a new folder often gets the inode of a deleted one */
    char *path;
};

struct caches {
    void *known; /* a search tree of struct cache */
    struct strv moved_from;
    struct strv moved_to;
};

static int compare_inodes(const void *a, const void *b)
{
    ino_t left = ((const struct cache *)a)->inode;
    ino_t right = ((const struct cache *)b)->inode;
    return (left > right) - (left < right);
}

static void free_cache(void *item)
{
    struct cache *cache = item;
    free(cache->identity);
    free(cache->path);
    free(cache);
}

static void remember(struct caches *caches, int root, const char *path, ino_t inode)
{
    struct cache *cache = mem_alloc(sizeof *cache);
    *cache = (struct cache){inode, beneath_identity(root, path), mem_strdup(path)};
    if (!tsearch(cache, &caches->known, compare_inodes))
        abort();
}

/* Forgets the cache with this inode. Returns its last path if it is the folder now at `path`. */
static char *recall(struct caches *caches, int root, const char *path, ino_t inode)
{
    struct cache **node = tfind(&(struct cache){inode}, &caches->known, compare_inodes);
    if (!node)
        return NULL;
    struct cache *cache = *node;
    autofree char *identity = beneath_identity(root, path);
    char *last_path = identity && text_equal(identity, cache->identity) ? TAKE(cache->path) : NULL;
    tdelete(cache, &caches->known, compare_inodes);
    free_cache(cache);
    return last_path;
}

static bool is_in_moved(const struct caches *caches, const char *path)
{
    STRV_FOREACH (top, &caches->moved_to) {
        const char *rest = text_after(path, top);
        if (rest && *rest == '/')
            return true;
    }
    return false;
}

bool caches_examine(struct caches *caches, int root, const char *path, const struct stat *info,
                    bool was_covered)
{
    autofree char *last_path = recall(caches, root, path, info->st_ino);
    if (is_in_moved(caches, path)) /* the caches inside a moved one have to go back with it */
        return false;
    if (!was_covered && (text_equal(last_path, path) || exclusions_is_cache(root, path))) {
        remember(caches, root, path, info->st_ino);
        return true;
    }
    /* If something has taken its place, as after a new install, there is nothing to put back. */
    if (last_path && !beneath_stat(root, last_path, &(struct stat){0})) {
        STRV_ADD(&caches->moved_from, last_path);
        STRV_ADD(&caches->moved_to, path);
    }
    return false;
}

void caches_take_moves(struct caches *caches,
                       void (*moved)(void *context, const char *from, const char *to),
                       void *context)
{
    for (size_t i = 0; i < caches->moved_to.count; i++)
        moved(context, caches->moved_from.items[i], caches->moved_to.items[i]);
    strv_free(&caches->moved_from);
    strv_free(&caches->moved_to);
}

struct caches *caches_new(void)
{
    return mem_alloc(sizeof(struct caches));
}

void caches_free(struct caches *caches)
{
    tdestroy(caches->known, free_cache);
    strv_free(&caches->moved_from);
    strv_free(&caches->moved_to);
    free(caches);
}

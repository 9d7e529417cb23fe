#include "daemon/workspace/history_cache.h"

#include <string.h>

#include "base/file.h"
#include "base/text.h"

#define MARKS_LIMIT "/proc/sys/fs/fanotify/max_user_marks"

/* Returns NULL if the place is empty. */
static struct history *remove_at(struct history_cache *cache, size_t at)
{
    struct cached_history *items = cache->items;
    struct history *history = items[at].history;
    free(items[at].folder);
    memmove(items + at, items + at + 1, (HISTORY_CACHE_MAX - at - 1) * sizeof *items);
    items[HISTORY_CACHE_MAX - 1] = (struct cached_history){0};
    return history;
}

static struct history *remove_folder(struct history_cache *cache, const char *folder)
{
    for (size_t i = 0; i < HISTORY_CACHE_MAX && cache->items[i].history; i++)
        if (text_equal(cache->items[i].folder, folder))
            return remove_at(cache, i);
    return NULL;
}

struct history *history_cache_take(struct history_cache *cache, struct workspace *workspace,
                                   run_hook_changed *changed)
{
    struct history *history = remove_folder(cache, workspace->folder);
    if (!history)
        return history_new(workspace, changed);
    history_attach(history, workspace, changed);
    return history;
}

/* A helper has a fanotify mark for each file. Half of the user's are left for those in use. */
static int64_t paths_allowed(void)
{
    autobuf struct buf limit = {0};
    return file_read(MARKS_LIMIT, KIB, &limit) < 0 ? INT64_MAX
                                                   : strtoll(buf_text(&limit), NULL, 10) / 2;
}

/* Keeps the latest of those that fit. */
static void limit_paths(struct history_cache *cache)
{
    int64_t room = paths_allowed();
    for (size_t i = 0; i < HISTORY_CACHE_MAX && cache->items[i].history;) {
        int64_t paths = history_paths(cache->items[i].history);
        if (paths > room) {
            history_free(remove_at(cache, i));
        } else {
            room -= paths;
            i++;
        }
    }
}

void history_cache_put(struct history_cache *cache, const struct workspace *workspace,
                       struct history *history)
{
    if (!history_detach(history)) {
        history_free(history);
        return;
    }
    struct cached_history *items = cache->items;
    history_free(remove_at(cache, HISTORY_CACHE_MAX - 1));
    memmove(items + 1, items, (HISTORY_CACHE_MAX - 1) * sizeof *items);
    items[0] = (struct cached_history){mem_strdup(workspace->folder), history, time(NULL)};
    limit_paths(cache);
}

void history_cache_warm(struct history_cache *cache, struct env *env, const struct kept *kept)
{
    int64_t paths = kept->paths;
    size_t count = 0;
    while (count < HISTORY_CACHE_MAX && cache->items[count].history)
        paths += history_paths(cache->items[count++].history);
    struct history *history = count < HISTORY_CACHE_MAX && paths <= paths_allowed()
                                  ? history_new_detached(env, kept)
                                  : NULL;
    if (history)
        cache->items[count] =
            (struct cached_history){mem_strdup(kept->folder), history, kept->last_use};
}

void history_cache_drop(struct history_cache *cache, const char *folder)
{
    history_free(remove_folder(cache, folder));
}

void history_cache_expire(struct history_cache *cache, double age)
{
    for (size_t i = HISTORY_CACHE_MAX; i-- > 0;)
        if (age == 0 || difftime(time(NULL), cache->items[i].since) >= age)
            history_free(remove_at(cache, i));
    limit_paths(cache); /* a helper may have found more than the record had */
}

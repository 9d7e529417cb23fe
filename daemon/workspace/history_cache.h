/* Keeps the histories of the large kept workspaces that were closed last.
 *
 * A new helper has to look at every file before a run may start, since a run can destroy an edit
 * that the user made meanwhile. One that stays has the kernel's notices of those edits, so waking
 * its workspace costs the same whatever it holds. */
#pragma once

#include "daemon/workspace/history.h"

#define HISTORY_CACHE_MAX 16

/* A zeroed struct is empty. */
struct history_cache {
    struct cached_history {
        char *folder; /* of the workspace's storage */
        struct history *history;
        time_t since;
    } items[HISTORY_CACHE_MAX]; /* the latest first */
};

/* As history_new(), but it is the workspace's old history if that is here. */
struct history *history_cache_take(struct history_cache *cache, struct workspace *workspace,
                                   run_hook_changed *changed);
/* As history_free(), unless the history is worth keeping. */
void history_cache_put(struct history_cache *cache, const struct workspace *workspace,
                       struct history *history);
/* Starts a history for a stopped workspace, if it is worth keeping and there is room. It must have
 * been used earlier than those that are here. */
void history_cache_warm(struct history_cache *cache, struct env *env, const struct kept *kept);
/* For a workspace that is being deleted. */
void history_cache_drop(struct history_cache *cache, const char *folder);
/* Drops those that have been here for `age` seconds; with 0, all. */
void history_cache_expire(struct history_cache *cache, double age);

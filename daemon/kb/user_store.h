/* One user's knowledge base: its file, and the only thread that uses it, so that a slow search
 * holds up neither the loop nor another user. It lasts from its first use until the daemon ends. */
#pragma once

#include "base/work_queue.h"
#include "daemon/env/env.h"

#define USER_STORE_FOLDER "kb" /* in the state folder; a file in it is UID.db */

struct user_store {
    TAILQ_ENTRY(user_store) link;
    struct env *env;
    struct knowledge *knowledge; /* which owns it */
    uid_t uid;
    char *path;
    struct work_queue *work_queue;
    sqlite3 *db;
    struct embedder *embedder;
    size_t load; /* of the jobs under way, roughly in bytes */
};

struct user_store *user_store_new(struct env *env, uid_t uid, struct error *err);
void user_store_free(struct user_store *store);
/* For work items: the first before they use `db`, and the second when no more work is queued. */
int user_store_open(struct user_store *store, struct error *err);
void user_store_shed_memory(struct user_store *store);

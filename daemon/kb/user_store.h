/* One user's knowledge base: its file, and the thread that alone touches it. So a slow search holds
 * up neither the loop nor another user. It lasts from its first use until the daemon ends. */
#pragma once

#include "base/work_queue.h"
#include "daemon/daemon.h"

#define SHELF_FOLDER "kb" /* in the state folder; a file in it is UID.db */

struct shelf {
    TAILQ_ENTRY(shelf) link;
    struct daemon *daemon;
    uid_t uid;
    char *path;
    struct errands *errands;
    sqlite3 *db;
    struct embedder *embedder;
    size_t load; /* of the jobs under way, roughly in bytes */
};

struct shelf *shelf_new(struct daemon *daemon, uid_t uid, struct error *err);
void shelf_free(struct shelf *shelf);
/* For errands: before using `db`, and when no more work is in sight. */
int shelf_open(struct shelf *shelf, struct error *err);
void shelf_shed_memory(struct shelf *shelf);

/* One folder's history as it is stored, in the state folder, for its owner alone:
 *
 *   history/NAME/index.db      the baseline, the list of contents, and the small contents
 *   history/NAME/large/HASH    each of the others
 *   history/NAME/running/      the runs that are going on (see running.h)
 *
 * This module opens it and reads contents, and needs no daemon. recorder.h writes it. */
#pragma once

#include "history/content_hash.h"

struct store {
    char *path;
    sqlite3 *db;
};

/* Where the store of the host's `folder` is, or would be. */
char *store_path(const char *state_folder, const char *folder);
/* The reverse, which is read from the store; NULL if that cannot be. */
char *store_folder(const char *path);
/* Opening for writing creates it. Returns NULL on failure. */
struct store *store_open(const char *state_folder, const char *folder, enum database_mode mode,
                         struct error *err);
/* NULL is allowed. */
void store_close(struct store *store);
/* Deletes its files. It must still be closed. */
void store_delete(struct store *store);
/* Returns a descriptor of a regular file that holds the content, which has been checked against its
 * hash; or -ENOENT if it has been dropped, or another -errno. */
int store_read(struct store *store, const char *hash, struct error *err);

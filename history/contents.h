/* Adds contents to a store, once each, and drops the oldest to keep it within its limits. The
 * caller holds the store's lock and has a transaction open, which a drop commits and begins anew.
 */
#pragma once

#include "base/free_space.h"
#include "history/store.h"

struct contents;

struct contents_limits {
    int64_t max_size;
    double max_age; /* seconds; 0 is no limit */
    struct free_space space;
};

struct contents *contents_new(struct store *store, const struct contents_limits *limits);
void contents_free(struct contents *contents);
/* Starts a batch of work. What runs change from now on is not dropped during that batch. */
int contents_start(struct contents *contents, struct error *err);
/* Commits the transaction. */
int contents_commit(struct contents *contents, struct error *err);
/* Commits and begins again if the transaction has grown large. */
int contents_commit_if_large(struct contents *contents, struct error *err);

/* These two return 1 and set `hash` if the content is stored, 0 if there is no room, or -errno. */
int contents_add(struct contents *contents, const void *data, size_t length,
                 char hash[CONTENT_HASH_SIZE], struct error *err);
/* -ENODATA means that the file cannot be read. */
int contents_add_file(struct contents *contents, int fd, char hash[CONTENT_HASH_SIZE],
                      struct error *err);
/* Notes that a run has just changed a file to or from this content. */
int contents_note_change(struct contents *contents, const char *hash, struct error *err);
bool contents_is_empty(const struct contents *contents);
/* Drops what is past a limit, and what no run and no file refers to. */
int contents_prune(struct contents *contents, struct error *err);

/* The contents of a folder's versions of files, from its store, as far as a reader may see them. */
#pragma once

#include "base/buf.h"
#include "client/diff/edits.h"
#include "history/store.h"

struct contents {
    struct store *store;
    struct error failure; /* why there is no store */
    const int64_t *uid;   /* of the reader, if that is another user than the daemon's owner */
    int64_t folder_uid;
    bool for_excerpt; /* leaves out large files, and redacts secrets */
};

struct content {
    struct span bytes;
    size_t mapped;
    struct buf redacted;
};

#define autocontent CLEANUP(content_free)

/* Fills in the rest of `contents`, given `uid` and `for_excerpt`. */
void contents_open(struct contents *contents, const char *state_folder, const char *folder);
void contents_close(struct contents *contents);
/* A folder's, or an absent file's, is empty. On failure, `why` is a phrase to follow the path. */
int contents_read(const struct contents *contents, const struct file_version *version,
                  struct content *content, struct error *why);
void content_free(struct content *content);

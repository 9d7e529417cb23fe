/* Rewrites another program's file atomically, after a backup. Symbolic links are followed, and the
 * owner, mode and attributes are kept. Call rewrite_open(), then optionally rewrite_commit(). */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "base/buf.h"
#include "base/error.h"

struct rewrite {
    const char *path;
    char *target; /* where `path` leads; NULL if there is no such file yet */
    struct stat info;
    struct buf before;
    char *backup; /* once one is made. No backup is ever overwritten. */
};

#define autorewrite CLEANUP(rewrite_free)

/* Reads `path`, and changes nothing. */
int rewrite_open(struct rewrite *rewrite, struct error *err);
/* Fails if the file has changed since it was read. */
int rewrite_commit(struct rewrite *rewrite, const struct buf *after, struct error *err);
void rewrite_free(struct rewrite *rewrite);

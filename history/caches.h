/* The caches (see exclusions.h) that history has come across in a folder, and those of them that
 * have just been moved to a name that it covers. Such a move brings in files that history never
 * had, and an undo that only deleted them would destroy the cache. Paths are relative to `root`. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

struct caches;

struct caches *caches_new(void);
void caches_free(struct caches *caches);
/* Looks at a folder, and returns whether it is left out. One that `was_covered` never is, or code
 * could mark it as a cache and then delete it. */
bool caches_examine(struct caches *caches, int root, const char *path, const struct stat *info,
                    bool was_covered);
/* Reports each move that was found since the last time. */
void caches_take_moves(struct caches *caches,
                       void (*moved)(void *context, const char *from, const char *to),
                       void *context);

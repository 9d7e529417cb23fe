/* Finds the caches (see exclusions.h) that were moved or deleted, during one comparison.
 *
 * A cache is one entry of the baseline: a folder whose hash says which folder it is. That it is
 * made is not a change, but the entry says by which run. If it is moved, the version that leaves
 * its old path and the one that comes to its new path both have that hash. Under a name that is not
 * a cache's, its files are covered from then on. If it is deleted, the version that leaves has
 * HASH_OF_LOST_CACHE. */
#pragma once

#include "history/baseline.h"

struct caches;

typedef int caches_found(void *context, const char *path, const struct baseline_entry *before,
                         const struct baseline_entry *after, struct error *err);

bool caches_is_cache(const struct file_version *version);
/* Sets the hash that the folder has as a cache, wherever it is moved; "" if there is no folder. */
void caches_identify(int root, const char *path, char hash[CONTENT_HASH_SIZE]);

/* Changes are reported to `found`. */
struct caches *caches_new(struct baseline *baseline, caches_found *found, void *context);
void caches_free(struct caches *caches);
/* Looks at a folder, and gives `after` a hash if it is a cache. One that was covered never is, or
 * code could mark it as a cache and then delete it. */
void caches_examine(struct caches *caches, int root, const char *path,
                    const struct baseline_entry *before, struct baseline_entry *after);
/* Takes a path that was a cache or has become one, and reports what else has changed there. */
int caches_take_change(struct caches *caches, const char *path, const struct baseline_entry *before,
                       const struct baseline_entry *after, struct error *err);
/* Looks inside the other caches for those that have not turned up, once every path has been looked
 * at. If there are any, this lists every folder of every cache. */
int caches_search(struct caches *caches, int root, struct error *err);
/* Reports the moves and deletions, last of all. */
int caches_report(struct caches *caches, struct error *err);

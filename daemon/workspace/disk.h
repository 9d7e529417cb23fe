/* Folders of agents' files in the state folder. The loop only makes and renames them: a helper
 * process measures and deletes what they hold (see folder/tree.h). */
#pragma once

#include "daemon/env/env.h"

struct disk_measurement;

/* The bytes that a storage takes up, with the files that are open and have no name. */
struct disk_usage {
    int64_t files; /* /workspace and HOME */
    int64_t tmp;
};

/* `sizes` is an array for disk_next_usage(), or NULL if the helper failed. */
typedef void disk_measured(void *context, const struct json *sizes);

/* An entry of the state folder, with the links in its path resolved. */
char *disk_path(const struct env *env, const char *name);

/* `storages` has the folder of each. */
struct disk_measurement *disk_measure(const struct env *env, const struct strv *storages,
                                      disk_measured *done, void *context, struct error *err);
/* Reads one storage's usage, and moves on to the next. Start at the array's first item. */
struct disk_usage disk_next_usage(const struct json **sizes);
/* `done` will not be called. NULL is allowed. */
void disk_cancel(struct disk_measurement *measurement);

/* Moves the folder, if it exists, to the trash, and starts to empty that. Returns 0 or -errno. */
int disk_discard(const struct env *env, const char *folder);
/* The same for a storage's whole folder, with its volume claim if it has one. */
int disk_discard_storage(const struct env *env, const char *folder);
/* Finishes the deletions that an earlier daemon began. */
void disk_clear_leftovers(const struct env *env);

/* Folders of agents' files in the state folder. The loop only makes and renames them: a helper
 * process measures and deletes what they hold (see folder/tree.h). */
#pragma once

#include "daemon/env/env.h"

struct disk_measurement;

/* `sizes` has the bytes of each folder, or is NULL if the helper failed. */
typedef void disk_measured(void *context, const struct json *sizes);

/* An entry of the state folder, with the links in its path resolved. */
char *disk_path(const struct env *env, const char *name);

/* Appends the two folders of a storage that limits.workspace counts: /workspace's and HOME's. */
void disk_add_counted(struct strv *folders, const char *storage_folder);
struct disk_measurement *disk_measure(const struct env *env, const struct strv *folders,
                                      disk_measured *done, void *context, struct error *err);
/* `done` will not be called. NULL is allowed. */
void disk_cancel(struct disk_measurement *measurement);

/* Moves the folder, if it exists, to the trash, and starts to empty that. Returns 0 or -errno. */
int disk_discard(const struct env *env, const char *folder);
/* The same for a storage's whole folder, with its volume claim if it has one. */
int disk_discard_storage(const struct env *env, const char *folder);
/* Finishes the deletions that an earlier daemon began. */
void disk_clear_leftovers(const struct env *env);

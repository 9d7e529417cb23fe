/* Finds how a folder differs from its baseline, stores the new contents, and updates the baseline.
 * It follows no link, and takes a FIFO, a socket or a device for nothing at all. */
#pragma once

#include "folder/progress.h"
#include "history/baseline.h"
#include "history/contents.h"
#include "history/standby.h"
#include "proto/json.h"

struct comparison;

struct comparison_options {
    const char *folder;
    const struct json *hide;
    int64_t max_file;
    struct baseline *baseline;
    struct contents *contents;
    struct progress *progress;

    /* Called before the store is first used in a comparison, which it is only if something may have
     * changed. It begins a transaction, and sets `start` as for arrivals_set_start(). */
    int (*prepare)(void *context, int64_t *start, struct error *err);
    int (*found)(void *context, const char *path, const struct baseline_entry *before,
                 const struct baseline_entry *after, struct error *err);
    /* The run that has made a new path, or 0 if that is in doubt. */
    int64_t (*find_maker)(void *context, const char *path);
    void *context;
};

/* What `options` points to must outlive it. */
struct comparison *comparison_new(const struct comparison_options *options);
void comparison_free(struct comparison *comparison);
/* Its cost depends on how much has changed, unless the kernel's notices are missing. Fails with
 * -ENOENT if there is no such folder. */
int comparison_run(struct comparison *comparison, struct error *err);
/* Fills in all but the file of runs. Returns false if a change could come without a notice. */
bool comparison_stand_by(const struct comparison *comparison, struct standby *standby);
/* About how many paths the folder has. */
int64_t comparison_paths(const struct comparison *comparison);
/* Makes the next one walk the whole folder, as it must if the transaction was rolled back. */
void comparison_reset(struct comparison *comparison);

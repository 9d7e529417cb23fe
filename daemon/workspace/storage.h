/* Where a workspace's files live, and how they get from one sandbox to the next. */
#pragma once

#include "daemon/workspace/archive.h"
#include "daemon/workspace/workspace.h"

/* The first member of each type's own struct. free() frees it. */
struct storage {
    const struct storage_type *type;
    struct workspace *workspace;
    bool has_copy;  /* a saved copy of the files exists, or should */
    bool is_ending; /* the daemon is about to stop, even if the files cannot be saved */

    /* Set by the workspace's lifecycle, and called from the loop. */
    void (*saved)(struct workspace *workspace, const struct archive_outcome *outcome);
    void (*restored)(struct workspace *workspace);
};

struct storage_type {
    bool outlives_sandbox; /* the files survive the loss of the sandbox */
    /* Whether the workspace uses this type. The default type has none. */
    bool (*matches)(const struct workspace *workspace);
    struct storage *(*open)(struct workspace *workspace);
    /* Optional: called before each sandbox is started. */
    int (*prepare)(struct storage *storage, struct error *err);
    /* Optional: the workspace is being freed, and has no sandbox. */
    void (*close)(struct storage *storage);

    /* Prepares for the end of the sandbox, in which nothing is running. `saved` follows. */
    void (*save)(struct storage *storage);
    /* Cuts a save short. `saved` still follows. */
    void (*cancel_save)(struct storage *storage);
    /* Optional: fills a new sandbox. Returns whether there is work, which ends with `restored`. */
    bool (*restore)(struct storage *storage);
    /* For a type that sets `has_copy`: the sandbox goes on, so the copy will be out of date. */
    void (*drop_copy)(struct storage *storage);
};

extern const struct storage_type storage_disk;
extern const struct storage_type storage_host_folder;
extern const struct storage_type storage_memory;

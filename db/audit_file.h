/* The daemon's connection to audit.db. It notices when the file has been deleted or replaced, and
 * continues in the file that is now at that path. */
#pragma once

#include <sys/types.h>

#include "db/checkpointer.h"

struct audit_file {
    sqlite3 *db; /* NULL while it cannot be opened */
    struct checkpointer *checkpointer;
    char *folder;
    char *path;
    char *instance;

    /* Private. */
    char *log_path;
    ino_t inode;
    ino_t log_inode;
    sqlite3 *live; /* rows that wait for the next file */
};

void audit_file_init(struct audit_file *file, const char *folder, const char *instance);
/* Marks as interrupted the runs left by an earlier daemon of this instance, or by any daemon if no
 * other is using the folder now. */
int audit_file_open(struct audit_file *file, struct error *err);
/* Whether the file is open, and is still the one at its path. */
bool audit_file_in_place(const struct audit_file *file);
/* Closes a file that is not in place, and keeps its live rows for the next audit_file_open(). The
 * caller must finalize its statements before this function or the next. */
void audit_file_abandon(struct audit_file *file);
void audit_file_free(struct audit_file *file);

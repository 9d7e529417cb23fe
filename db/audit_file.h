/* The daemon's hold on audit.db. It notices when the file has been deleted or replaced, and goes on
 * in the one that has the name now. */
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
    sqlite3 *live;   /* rows that wait for the next file */
};

void audit_file_init(struct audit_file *file, const char *folder, const char *instance);
/* Marks as interrupted what an earlier daemon of this instance left running, or what any did, if no
 * other is using the folder now. */
int audit_file_open(struct audit_file *file, struct error *err);
/* Whether it is open, and what is written will be found under its name. */
bool audit_file_in_place(const struct audit_file *file);
/* Closes one that is not in place, and keeps its live rows for the next audit_file_open(). For this
 * and the next, the caller has finalized its statements. */
void audit_file_abandon(struct audit_file *file);
void audit_file_free(struct audit_file *file);

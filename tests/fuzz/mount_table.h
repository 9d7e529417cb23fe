/* A sandbox's mounts, as a table in memory. folder/mounter.c is compiled again to act on that in
 * place of the kernel, so nothing is mounted. The files are real ones in fuzz_folder(). */
#pragma once

#include <sys/stat.h>

#include "folder/view_plan.h"

/* What code would find at a path. */
struct sight {
    const char *file; /* on the host; NULL if there is none, or a link is in the way */
    bool is_read_only;
    bool is_pinned; /* it is a mount point somewhere, so it cannot be renamed */
};

/* Starts afresh, with only a root that is empty and read-only. */
void mount_table_open(void);
void mount_table_close(void);
/* As a runtime would. Makes the folders of `target` if it does not exist. */
void mount_table_bind(const char *source, const char *target, bool read_only);
/* mounter_run() */
int mount_table_run_mounter(const struct view_plan *plan, struct error *err);
struct sight mount_table_look(const char *path);
size_t mount_table_count(void);

/* Finds the files that take up room in a sandbox's folders and have no name there: those made with
 * O_TMPFILE, or deleted while they are open or mapped. It looks at the sandbox's processes from
 * outside, and knows them by the folders that they have mounted. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

struct unnamed_folder {
    const char *path;   /* on the host */
    const char *target; /* in the sandbox; NULL if there is nothing to look for */

    /* These start as zero. */
    uint64_t bytes;
    void *inodes; /* a search tree */
};

void unnamed_find(struct unnamed_folder *folders, size_t count);
/* How much of this file is in the folder's `bytes`. It may have another name, or have been given
 * one since. */
uint64_t unnamed_counted(const struct unnamed_folder *folder, ino_t inode);
void unnamed_free(struct unnamed_folder *folder);

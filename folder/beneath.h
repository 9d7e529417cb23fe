/* Access to paths beneath an open folder. No symbolic link is followed, no FIFO is waited on, and
 * nothing outside the folder can be reached. A path is relative, and "" is the folder itself. */
#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "base/buf.h"

/* Returns a descriptor, or -1 with errno set. O_PATH opens a link at the end as itself. */
int beneath_open(int root, const char *path, int flags);
bool beneath_stat(int root, const char *path, struct stat *info);
/* What tells this file from any other, even one that reuses its inode. NULL if the file system
 * keeps no time of birth. */
char *beneath_identity(int root, const char *path);
/* Also true if the file system keeps no time of birth. */
bool beneath_was_born_by(int root, const char *path, struct timespec time);
/* Whether the folder at `path` has an entry called `name`. */
bool beneath_has(int root, const char *path, const char *name);
/* NULL unless it is a regular file of at most 1 MiB, with no NUL. Trailing blanks are dropped. */
char *beneath_read(int root, const char *path);
/* NULL unless it is a link. */
char *beneath_read_link(int root, const char *path);
DIR *beneath_list(int root, const char *path);
/* Skips "." and "..". */
const struct dirent *beneath_next(DIR *listing);
/* Gives our own folder, open as O_PATH, all of its owner's permissions, which code may have taken
 * away. Returns the mode for beneath_relock(), or -1 if nothing was changed. */
int beneath_unlock(int folder);
void beneath_relock(int folder, int mode);

char *beneath_join(const char *path, const char *name);
char *beneath_parent(const char *path);
const char *beneath_name(const char *path);
/* What follows the first name and its slash, or NULL. */
const char *beneath_rest(const char *path);

/* Reads and writes single paths of a folder for an undo. No link is followed, and only regular
 * files are opened. Permissions that the owner has taken from themselves are no obstacle.
 *
 * A new entry is made under a draft's name and then renamed, so no path is ever half written.
 * Functions return 0 or -errno. */
#pragma once

#include <dirent.h>
#include <sys/stat.h>

#include "db/audit_changes.h"

/* What is at `path` now. Both modes are 0 if nothing is, or if a parent is not a folder. */
int restore_inspect(int root, const char *path, struct stat *info, struct file_version *version);
DIR *restore_list(int root, const char *path);
/* The mode that a restored path gets: no file is made setuid or setgid. */
mode_t restore_mode(mode_t mode);
/* Whether restore_put() was killed before it had finished with this path. */
bool restore_has_draft(int root, const char *path);

/* These three fail with -ESTALE unless the path is still as it was `found`, and with -ENOTEMPTY for
 * a folder that holds anything. */
int restore_remove(int root, const char *path, const struct stat *found);
/* Renames the folder `source` to `path`, in place of what was found. Missing parents are made. */
int restore_move(int root, const char *path, const struct stat *found, const char *source);
/* `content` is a descriptor, unless `version` is a folder. Missing parents are made. */
int restore_put(int root, const char *path, const struct stat *found,
                const struct file_version *version, int content);

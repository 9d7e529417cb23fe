/* Tells the files that the host's programs make from those that a sandbox makes, by fanotify. That
 * takes root and Linux 5.17.
 *
 * A sandbox reaches a folder through mounts of its own. So a process that writes to a file through
 * the host's mount is the host's, even if it has ended by the time that we hear of it. A file is
 * the host's if only such processes have created, renamed or written it. Whatever is in doubt, or
 * was not seen, is not. */
#pragma once

#include <stdbool.h>

struct authors;

/* Whether to follow a new entry of that name, and all that is then made in it. */
typedef bool authors_filter(void *context, const char *name);

/* `folder` is the host's path of `root`, which stays the caller's. It is told of changes all over
 * the file system, so it should not be kept for nothing. NULL if the kernel does not allow it. */
struct authors *authors_new(int root, const char *folder, authors_filter *filter, void *context);
/* NULL is allowed. */
void authors_free(struct authors *authors);
/* Number 0 or 1 is readable when there is something to collect. Negative for NULL. */
int authors_fd(const struct authors *authors, int which);
void authors_collect(struct authors *authors);
/* Follows what is made from now on in a folder that is there already. */
void authors_follow_folder(struct authors *authors, const char *path);
/* Takes all that is now at or beneath `path` for the host's, and follows it. */
void authors_accept(struct authors *authors, const char *path);
/* Returns the number of files at or beneath `path` if all are the host's, and otherwise -1. The
 * entries of that folder which match the glob `except` are left out, unless that is NULL. */
int authors_count_hosts_files(struct authors *authors, const char *path, const char *except);

/* Finds out that a file has changed under a name that no folder's watch (watch.h) reports: a hard
 * link elsewhere, or one that is gone again.
 *
 * Only a notice on the file itself shows that. These come from fanotify, whose marks do not use up
 * the inotify watches that the user's editors need. A notice has no path, so each round goes:
 * file_watch_collect(); file_watch_add() for each file that is looked at for another reason; and if
 * file_watch_has_strays(), the same for every file, and file_watch_dismiss_strays(). */
#pragma once

#include <stdbool.h>

struct file_watch;

/* `root` is a folder on the files' file system. */
struct file_watch *file_watch_new(int root);
void file_watch_free(struct file_watch *watch);
/* Readable when there are notices. Negative if there can be none. */
int file_watch_fd(const struct file_watch *watch);
/* Takes the notices that have come. */
void file_watch_collect(struct file_watch *watch);
/* Watches a file, which may be open as O_PATH, and accounts for its notices. Returns false if it
 * cannot be watched: the kernel or the file system does not allow it, or the marks are used up. */
bool file_watch_add(struct file_watch *watch, int file);
/* The same for an entry of a folder, which need not be opened. */
bool file_watch_add_at(struct file_watch *watch, int folder, const char *name);
/* Whether any notice is not accounted for. */
bool file_watch_has_strays(const struct file_watch *watch);
/* Those files have left the folder. Their notices are ignored until they are added again. */
void file_watch_dismiss_strays(struct file_watch *watch);

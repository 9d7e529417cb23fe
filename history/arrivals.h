/* Finds what a run has moved into the covered part of a folder from elsewhere, such as a cache,
 * during one comparison. It looks like a new file, but it may be the only copy of an old one.
 *
 * Such a file is older than the run, and history has not had its inode under any path. */
#pragma once

#include "history/baseline.h"

struct arrivals;

/* The time for arrivals_set_start(), in microseconds. No file that is made in `folder` from now
 * on is born earlier. Before Linux 6.13, neither are those of the kernel's present tick. */
int64_t arrivals_now(const char *folder);

struct arrivals *arrivals_new(struct baseline *baseline, int root);
void arrivals_free(struct arrivals *arrivals);
/* When the latest of the runs that are going on began. Until that is set, nothing has arrived. */
void arrivals_set_start(struct arrivals *arrivals, int64_t start);
/* Call it before an entry leaves the baseline. */
void arrivals_note_departure(struct arrivals *arrivals, const struct baseline_entry *entry);
/* Whether what is at `path` was made before that start. */
bool arrivals_predates_run(const struct arrivals *arrivals, const char *path);
/* Call it before `entry` comes into the baseline. If it was moved in, this sets its `moved_in` to
 * what arrivals_identify() gives. Returns 0 or -errno. */
int arrivals_examine(struct arrivals *arrivals, const char *path, struct baseline_entry *entry,
                     struct error *err);
/* What tells the file from any other, wherever it is moved. NULL if nothing is at the path. */
char *arrivals_identify(int root, const char *path);

/* What a folder held when it was last looked at: a row of the store for each path. Functions return
 * -errno on failure. */
#pragma once

#include "base/strv.h"
#include "history/store.h"

/* Why a content is not stored. The higher, the more it matters. */
enum gap {
    GAP_NONE,
    GAP_TOO_LARGE,
    GAP_UNREADABLE,
    GAP_NO_ROOM,
};

struct baseline_entry {
    struct file_version version;
    int64_t inode;
    int64_t ctime; /* in nanoseconds; 0 if it was too recent to show the next change */
    enum gap gap;
    int64_t made_by;   /* of a cache: the run that made it; 0 if that is not known */
    char moved_in[64]; /* see arrivals.h; it is about one change, and is not stored */
};

struct baseline;

struct baseline *baseline_new(struct store *store);
void baseline_free(struct baseline *baseline);
/* Zeroes `entry` if there is none. */
int baseline_get(struct baseline *baseline, const char *path, struct baseline_entry *entry,
                 struct error *err);
/* An entry with no mode deletes the row. */
int baseline_set(struct baseline *baseline, const char *path, const struct baseline_entry *entry,
                 struct error *err);
int baseline_clear(struct baseline *baseline, struct error *err);
/* Appends the paths at any depth beneath `folder`. */
int baseline_list(struct baseline *baseline, const char *folder, struct strv *paths,
                  struct error *err);
/* Appends the paths of the caches (see caches.h). */
int baseline_list_caches(struct baseline *baseline, struct strv *paths, struct error *err);
/* Appends the paths that have one of these inodes, which are given in decimal. */
int baseline_list_links(struct baseline *baseline, const struct strv *inodes, struct strv *paths,
                        struct error *err);
/* Returns the highest gap, and sets `path` to one that has it. */
int baseline_find_gap(struct baseline *baseline, char **path, struct error *err);

/* Which paths beneath a folder may have changed since the last scan.
 *
 * Every path that was added or modified is reported, as is the top of whatever was removed. Paths
 * that did not change may be reported too. With inotify, a scan's cost depends only on how much has
 * changed. When its queue overflows or its watches run out, the scan walks the whole folder
 * instead. */
#pragma once

#include <stdbool.h>

struct watch;

typedef void watch_visitor(void *context, const char *path);
typedef void watch_move_visitor(void *context, const char *path, bool is_rename);
typedef void watch_rename_visitor(void *context, const char *from, const char *to);
typedef bool watch_filter(void *context, const char *path);

enum watch_result {
    WATCH_UNCHANGED,
    WATCH_CHANGED,
    WATCH_WALKED, /* all that exists was reported, and nothing that was removed; as at first */
};

/* `root` stays the caller's, and must outlive the watch. */
struct watch *watch_new(int root, watch_visitor *visit, void *context);
/* Only the folders that `enter` accepts are listed and watched. It is asked about one after that
 * has been reported, and about "" when a walk of the whole folder starts. */
void watch_set_filter(struct watch *watch, watch_filter *enter);
/* `moved` is also told of each folder that was moved, either way, or removed, except in a walk of
 * the whole folder. What such a folder had in it is not reported. */
void watch_set_move_visitor(struct watch *watch, watch_move_visitor *moved);
/* `renamed` is also told of each rename to a path beneath the folder, except in a walk of the whole
 * folder. `from` is NULL if it is outside, or not known. */
void watch_set_rename_visitor(struct watch *watch, watch_rename_visitor *renamed);
/* For a visitor: the folder that holds the path, if that is open for a walk; otherwise -1. */
int watch_open_folder(const struct watch *watch);
/* For a visitor: whether this scan walks the whole folder. */
bool watch_is_walking(const struct watch *watch);
void watch_free(struct watch *watch);
/* Readable when there are changes. Negative if only a walk can find them. */
int watch_fd(const struct watch *watch);
/* Makes the next scan a walk. */
void watch_require_walk(struct watch *watch);
enum watch_result watch_look(struct watch *watch);

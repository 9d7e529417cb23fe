/* The audit's `changes`: the paths that each run added, modified or deleted. Contents are not here,
 * only their names in the folder's store (see history/store.h).
 *
 * Rows are in the order in which the changes were found. A run has several for one path only if
 * other runs began or ended meanwhile, and a change that was found while several runs were going on
 * is recorded for each of them. */
#pragma once

#include <sys/types.h>

#include "db/database.h"

#define CONTENT_HASH_SIZE 65 /* SHA-256 in hexadecimal, and a NUL */

#define SCOPE_RUN       "run"       /* no other run was going on in the folder */
#define SCOPE_OVERLAP   "overlap"   /* another was, and may have made the change */
#define SCOPE_RECOVERED "recovered" /* found after a crash, so the user may have made it since */
/* For a background process, which may run for hours. Undo takes a change that was found during a
 * call for that call's, and doubts any other, since the user may have made it. */
#define SCOPE_BACKGROUND  "background"
#define SCOPE_BESIDE_CALL "beside_call"

/* The hash of a cache (see history/caches.h) in the change that deleted it. */
#define HASH_OF_LOST_CACHE "cache"

/* Whether other runs may have a row for the same change. */
bool audit_scope_is_shared(const char *scope);

/* A regular file, a symbolic link or a folder. A link's content is its target. */
struct file_version {
    mode_t mode; /* type and permissions; 0 if nothing was at the path */
    uid_t uid;
    gid_t gid;
    int64_t size;
    char hash[CONTENT_HASH_SIZE]; /* "" for a folder, and for content that was not stored */
};

struct change {
    int64_t run;
    const char *folder; /* the host's path of /workspace */
    const char *path;   /* relative to it, and not always UTF-8 */
    struct file_version before;
    struct file_version after;
    bool restorable; /* both contents were stored, and the earlier one still is */
    const char *scope;
    const char *moved_in; /* which file it is, if it came from where history does not look */
    int64_t made_by;      /* the run that made `before`, if that is a cache; or 0 */
};

/* The change is valid during the call. A negative result ends the query, and is returned. */
typedef int change_visitor(void *context, const struct change *change);

/* "added", "modified" or "deleted". */
const char *audit_changes_kind(const struct change *change);
/* Whether it deleted a cache, which is never restorable. Something else may be in its place. */
bool audit_changes_loses_cache(const struct change *change);
/* Whether both are known to have the same type, permissions and content. */
bool file_version_equal(const struct file_version *a, const struct file_version *b);

/* `cache` is as for database_run(). */
int audit_changes_add(sqlite3 *db, sqlite3_stmt **cache, const struct change *change,
                      struct error *err);
/* Visits what these runs changed together, by folder and then by path: one change for each path,
 * from its first version to its last, unless those are equal. `run` is the last that changed it,
 * and `scope` is SCOPE_RUN only if that is true of every step. */
int audit_changes_net(sqlite3 *db, const int64_t *runs, size_t count, change_visitor *visit,
                      void *context, struct error *err);
/* Visits each row of these runs, by folder, then by path, then in order. `made_by` is 0 unless it
 * is one of them. A cache that they both made and deleted is no loss, so `before` is nothing. */
int audit_changes_each(sqlite3 *db, const int64_t *runs, size_t count, change_visitor *visit,
                       void *context, struct error *err);
/* Marks as not restorable all of the folder's changes, in many short transactions with pauses. */
int audit_changes_lose_folder(sqlite3 *db, const char *folder, struct error *err);
/* Marks as not restorable the folder's changes that started from this content. */
int audit_changes_lose_content(sqlite3 *db, const char *folder, const char *hash,
                               struct error *err);

/* What some runs changed together in one folder. It is held in memory, so that no transaction is
 * open while a pager waits for its reader. */
#pragma once

#include "base/strv.h"
#include "db/audit_changes.h"
#include "db/audit_query.h"

struct net {
    char *folder; /* NULL if nothing changed */
    bool has_other_folders;
    struct change *changes; /* by path */
    size_t count;
    struct strv edited; /* paths that something else changed between two of the runs, in order */
};

#define autonet CLEANUP(net_free)

/* If the runs changed several folders, it takes the one that `cwd` is in, or fails. */
int net_read(struct net *net, sqlite3 *db, const struct audit_filter *filter, const char *cwd,
             struct error *err);
void net_free(struct net *net);
/* Whether anything below the folder at `path` changed. */
bool net_has_below(const struct net *net, const char *path);
bool net_was_edited(const struct net *net, const char *path);

/* Where the audit is read from. The daemon's owner reads the file, which works with the daemon
 * stopped. Anyone else asks the daemon, and gets only their own records.
 *
 * A query is a JSON object: the members of struct audit_filter by name, and "detail" (an enum
 * audit_detail), "oldest_first" and "summary". With "diff", it asks for the rows that
 * client/diff/query.h describes. */
#pragma once

#include "db/audit_query.h"
#include "proto/json.h"

struct source {
    char *path; /* NULL when the daemon has to be asked */
    sqlite3 *db;
};

#define autosource CLEANUP(source_close)

/* A negative result ends the query. */
typedef int source_visitor(void *context, const struct json *row);

/* With a NULL `path`, it finds the database of the user's daemon. */
int source_open(struct source *source, const char *path, struct error *err);
void source_close(struct source *source);
int source_query(struct source *source, const struct json *query, source_visitor *visit,
                 void *context, struct error *err);
/* The rows as an array, for a query with a limit. */
int source_collect(struct source *source, const struct json *query, struct json **rows,
                   struct error *err);
/* One run, whole. -ENOENT if there is none that this user may see. */
int source_find_run(struct source *source, int64_t id, struct json **run, struct error *err);

/* Reading the audit. Each row is handed over as the text of a JSON object.
 *
 * Memory is constant, and no transaction is open while the visitor runs, so a slow reader does not
 * keep the daemon's log from being checkpointed. */
#pragma once

#include "base/buf.h"
#include "db/database.h"

/* Zero and NULL match everything. */
struct audit_filter {
    const int64_t *uid;
    int64_t run;
    int64_t after; /* only runs with a greater id */
    int64_t parent;
    int64_t session;
    const char *since; /* from audit_parse_time() */
    const char *until;
    const char *client; /* a part of its name, in either case */
    const char *tool;   /* a glob */
    const char *status;
    const char *breach; /* a kind, or "any" */
    const char *text;   /* a part of the input, output or error */
    const char *path;   /* a glob for a path that the run changed, or for a folder above it */
    int64_t limit;
};

enum audit_detail {
    AUDIT_BRIEF,  /* the start of the input, and no output */
    AUDIT_SAMPLE, /* all the columns, with long text cut */
    AUDIT_WHOLE,
};

/* A negative result ends the query. */
typedef int audit_visitor(void *context, const char *json, size_t length);

int audit_list_runs(sqlite3 *db, const struct audit_filter *filter, enum audit_detail detail,
                    bool oldest_first, audit_visitor *visit, void *context, struct error *err);
/* The ids of the runs that match, and changed a file or made a cache that later went, as int64_t,
 * are appended to `ids`. */
int audit_find_changing_runs(sqlite3 *db, const struct audit_filter *filter, struct buf *ids,
                             struct error *err);
/* Visits one object of totals, counts by status, tool, breach and time, and the slowest runs. */
int audit_summarise(sqlite3 *db, const struct audit_filter *filter, audit_visitor *visit,
                    void *context, struct error *err);

/* Takes a duration before now ("2h") or a time in UTC ("2026-01-31 14:00"), and returns it as times
 * are stored. */
char *audit_parse_time(const char *text, struct error *err);

/* Reading the audit. Each row is handed over as the text of a JSON object. */
#pragma once

#include "db/database.h"

struct audit_filter {
    int64_t uid; /* negative: everyone's */
    int64_t limit;
};

/* A negative result ends the query. */
typedef int audit_visitor(void *context, const char *json, size_t length);

/* Newest first, with the start of each run's input and none of its output. */
int audit_list_runs(sqlite3 *db, const struct audit_filter *filter, audit_visitor *visit,
                    void *context, struct error *err);

/* What an undo asks of the audit: which runs it takes back, and which of their changes may be
 * another run's. Lists of runs are JSON arrays of ids. */
#pragma once

#include "db/database.h"

/* Zero and NULL match everything. */
struct undo_filter {
    const char *runs;
    int64_t session;
    const char *since;
    int64_t uid; /* negative for anyone */
    const char *profile;
    const char *kept;
};

/* Visits the id of each run that matches. */
int audit_undo_select(sqlite3 *db, const struct undo_filter *filter, database_row *each,
                      void *context, struct error *err);
/* Visits each change in `folder` that is on record both for one of `runs` and for a run that
 * overlapped it: the path, and the id of that other run. */
int audit_undo_shared(sqlite3 *db, const char *folder, const char *runs, database_row *each,
                      void *context, struct error *err);

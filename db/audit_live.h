/* The rows that a daemon still needs: those of its sessions and of the runs under way. When the
 * database is deleted or replaced, they are copied into the new file. */
#pragma once

#include "db/database.h"

/* Returns a database in memory with those rows, or as many as could be read. */
sqlite3 *audit_live_save(sqlite3 *db, const char *instance);
/* Within a transaction of `db`. The rows keep their ids, and ids go on from where they were. A
 * different session or run that has one of those ids in `db` gets a new one. */
int audit_live_restore(sqlite3 *saved, sqlite3 *db, struct error *err);

/* The functions that save_tool() keeps, by user and profile. Everything here may block. */
#pragma once

#include <sys/types.h>

#include "db/database.h"

/* Which functions are meant. A negative uid, or NULL, stands for any. */
struct saved_tools_key {
    int64_t uid;
    const char *profile;
    const char *name;
};

/* Does nothing if `*db` is open already. */
int saved_tools_open(const char *folder, sqlite3 **db, struct error *err);
/* Replaces a function of that name. `run` is its row in the audit. */
int saved_tools_put(sqlite3 *db, const struct saved_tools_key *key, const char *source, int64_t run,
                    struct error *err);
/* Gives the caller a JSON array of objects: uid, profile, name, source, run and saved_at. */
int saved_tools_list(sqlite3 *db, const struct saved_tools_key *key, char **json,
                     struct error *err);
int saved_tools_remove(sqlite3 *db, const struct saved_tools_key *key, struct error *err);

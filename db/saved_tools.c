#include "db/saved_tools.h"

#include <errno.h>

#define SAVED_TOOLS_FILE "saved_tools.db"
#define SAVED_TOOLS_MAX  100 /* of one user in one profile */

#define MATCHES         "(?1 < 0 OR uid = ?1) AND profile = ifnull(?2, profile) AND name = ifnull(?3, name)"
#define KEY_VALUES(key) DB_INT((key)->uid), DB_TEXT((key)->profile), DB_TEXT((key)->name)

static const char *const migrations[] = {
    "CREATE TABLE saved_tools ("
    "  uid INTEGER NOT NULL, profile TEXT NOT NULL, name TEXT NOT NULL, source TEXT NOT NULL,"
    "  run INTEGER NOT NULL, saved_at TEXT NOT NULL, PRIMARY KEY (uid, profile, name))",
};

static const struct database_format format = {"store of saved tools", 0x53424454, migrations,
                                              COUNT_OF(migrations)};

int saved_tools_open(const char *folder, sqlite3 **db, struct error *err)
{
    autofree char *path = mem_printf("%s/" SAVED_TOOLS_FILE, folder);
    return *db ? 0 : database_open(path, &format, DATABASE_WRITE, db, err);
}

int saved_tools_put(sqlite3 *db, const struct saved_tools_key *key, const char *source, int64_t run,
                    struct error *err)
{
    int result = database_run(
        db, NULL,
        "INSERT OR REPLACE INTO saved_tools SELECT ?1, ?2, ?3, ?4, ?5, datetime('now') WHERE"
        " (SELECT count(*) FROM saved_tools WHERE uid = ?1 AND profile = ?2 AND name != ?3) < ?6",
        DB_VALUES(KEY_VALUES(key), DB_TEXT(source), DB_INT(run), DB_INT(SAVED_TOOLS_MAX)), NULL,
        NULL, err);
    if (result == 0 && sqlite3_changes(db) == 0)
        return error_set(err, EDQUOT,
                         "%d are saved already; remove some with `sandboxctl servers forget`",
                         SAVED_TOOLS_MAX);
    return result;
}

int saved_tools_list(sqlite3 *db, const struct saved_tools_key *key, char **json, struct error *err)
{
    return database_run(
        db, NULL,
        "SELECT json_group_array(json_object('uid', uid, 'profile', profile, 'name', name,"
        "  'source', source, 'run', run, 'saved_at', saved_at)) "
        "FROM (SELECT * FROM saved_tools WHERE " MATCHES " ORDER BY uid, profile, name)",
        DB_VALUES(KEY_VALUES(key)), database_store_text, json, err);
}

int saved_tools_remove(sqlite3 *db, const struct saved_tools_key *key, struct error *err)
{
    return database_run(db, NULL, "DELETE FROM saved_tools WHERE " MATCHES,
                        DB_VALUES(KEY_VALUES(key)), NULL, NULL, err);
}

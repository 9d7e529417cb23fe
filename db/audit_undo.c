#include "db/audit_undo.h"

#include "db/audit_changes.h"

#define CHOSEN "(SELECT value FROM json_each(?1))"

int audit_undo_select(sqlite3 *db, const struct undo_filter *filter, database_row *each,
                      void *context, struct error *err)
{
    return database_run(db, NULL,
                        "SELECT r.id FROM runs r JOIN sessions s ON s.id = r.session_id"
                        " WHERE (?1 IS NULL OR r.id IN " CHOSEN ") AND (?2 IS NULL OR s.id = ?2)"
                        " AND (?3 IS NULL OR r.started_at >= ?3) AND (?4 < 0 OR uid = ?4)"
                        " AND (?5 IS NULL OR profile = ?5) AND (?6 IS NULL OR kept = ?6)"
                        " ORDER BY r.id",
                        DB_VALUES(DB_TEXT(filter->runs), DB_ID(filter->session),
                                  DB_TEXT(filter->since), DB_INT(filter->uid),
                                  DB_TEXT(filter->profile), DB_TEXT(filter->kept)),
                        each, context, err);
}

int audit_undo_shared(sqlite3 *db, const char *folder, const char *runs, database_row *each,
                      void *context, struct error *err)
{
    return database_run(db, NULL,
                        "SELECT coalesce(raw_path, path), "
                        " max(run_id) FILTER (WHERE run_id NOT IN " CHOSEN
                        " AND scope = '" SCOPE_OVERLAP "') other"
                        " FROM changes WHERE folder = ?2 AND scope IN ('" SCOPE_OVERLAP
                        "', '" SCOPE_BESIDE_CALL "')"
                        " GROUP BY 1, mode_before, hash_before, mode_after, hash_after"
                        " HAVING other AND max(run_id IN " CHOSEN ")",
                        DB_VALUES(DB_TEXT(runs), DB_TEXT(folder)), each, context, err);
}

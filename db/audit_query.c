#include "db/audit_query.h"

struct visit {
    audit_visitor *visit;
    void *context;
};

static int visit_row(void *context, sqlite3_stmt *row)
{
    const struct visit *visit = context;
    const char *json = (const char *)sqlite3_column_text(row, 0);
    return visit->visit(visit->context, json, (size_t)sqlite3_column_bytes(row, 0));
}

int audit_list_runs(sqlite3 *db, const struct audit_filter *filter, audit_visitor *visit,
                    void *context, struct error *err)
{
    return database_run(
        db, NULL,
        "SELECT json_object('id', r.id, 'session_id', session_id, 'parent_id', parent_id, "
        "'client', client, 'tool', tool, 'status', status, 'exit_code', exit_code, "
        "'started_at', r.started_at, 'duration_ms', duration_ms, 'cpu_ms', cpu_ms, "
        "'peak_memory', peak_memory, 'runtime', runtime, 'enforcement', enforcement, "
        "'breaches', json((SELECT json_group_array(kind) FROM breaches WHERE run_id = r.id)), "
        "'error', error, 'input', substr(input, 1, 200)) "
        "FROM runs r CROSS JOIN sessions s ON s.id = session_id "
        "WHERE ?1 < 0 OR uid = ?1 ORDER BY r.id DESC LIMIT ?2",
        DB_VALUES(DB_INT(filter->uid), DB_INT(filter->limit)), visit_row,
        &(struct visit){visit, context}, err);
}

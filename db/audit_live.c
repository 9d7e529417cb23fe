#include "db/audit_live.h"

#include "base/buf.h"
#include "db/audit_format.h"

#define OUR_SESSIONS "(SELECT session_id FROM resumable WHERE daemon = ?1)"
#define LAST_ID      "(SELECT seq FROM sqlite_sequence WHERE name = ?2)"

struct table {
    const char *name;
    const char *live; /* a condition */
    /* Each pair is a table and a column that holds this table's ids. */
    const char *references[6][2];
};

static const struct table tables[] = {
    {"sessions",
     "id IN " OUR_SESSIONS,
     {{"sessions", "id"},
      {"runs", "session_id"},
      {"events", "session_id"},
      {"resumable", "session_id"}}},
    {"runs",
     "status = 'running' AND session_id IN " OUR_SESSIONS,
     {{"runs", "id"},
      {"runs", "parent_id"},
      {"events", "run_id"},
      {"breaches", "run_id"},
      {"changes", "run_id"}}},
    {"resumable", "daemon = ?1", {{0}}},
};

struct transfer {
    sqlite3 *to;
    const struct table *table;
    struct error *err;
};

static int copy_row(void *context, sqlite3_stmt *row)
{
    const struct transfer *transfer = context;
    int count = sqlite3_column_count(row);
    autobuf struct buf sql = {0};
    buf_printf(&sql, "REPLACE INTO %s VALUES (?", transfer->table->name);
    for (int i = 1; i < count; i++)
        buf_add_text(&sql, ", ?");
    buf_add_char(&sql, ')');

    sqlite3_stmt *insert = NULL;
    if (sqlite3_prepare_v2(transfer->to, buf_text(&sql), -1, &insert, NULL) != SQLITE_OK)
        return database_error(transfer->to, transfer->err);
    for (int i = 0; i < count; i++)
        sqlite3_bind_value(insert, i + 1, sqlite3_column_value(row, i));
    int result = database_run(transfer->to, &insert, NULL, NULL, 0, NULL, NULL, transfer->err);
    sqlite3_finalize(insert);
    return result;
}

/* Takes a row of sqlite_sequence. */
static int raise_last_id(void *context, sqlite3_stmt *row)
{
    static const char *const steps[] = {
        "INSERT INTO sqlite_sequence SELECT ?2, 0 WHERE " LAST_ID " IS NULL",
        "UPDATE sqlite_sequence SET seq = max(seq, ?1) WHERE name = ?2",
    };
    const struct transfer *transfer = context;
    int result = 0;
    for (size_t i = 0; i < COUNT_OF(steps) && result == 0; i++)
        result = database_run(
            transfer->to, NULL, steps[i],
            DB_VALUES(DB_INT(sqlite3_column_int64(row, 1)), DB_TEXT(database_text(row, 0))), NULL,
            NULL, transfer->err);
    return result;
}

static int copy_last_ids(sqlite3 *from, sqlite3 *to, struct error *err)
{
    return database_run(from, NULL, "SELECT name, seq FROM sqlite_sequence", NULL, 0, raise_last_id,
                        &(struct transfer){to, NULL, err}, err);
}

/* Takes an id and a start time. A row that has that id and another time gets a new id. */
static int vacate_id(void *context, sqlite3_stmt *row)
{
    const struct transfer *transfer = context;
    const struct table *table = transfer->table;
    struct database_value id = DB_INT(sqlite3_column_int64(row, 0));
    autofree char *take_id =
        mem_printf("UPDATE sqlite_sequence SET seq = seq + 1 WHERE name = ?2 AND EXISTS "
                   "(SELECT 1 FROM %s WHERE id = ?1 AND started_at <> ?3)",
                   table->name);
    int result = database_run(transfer->to, NULL, take_id,
                              DB_VALUES(id, DB_TEXT(table->name), DB_TEXT(database_text(row, 1))),
                              NULL, NULL, transfer->err);
    if (result < 0 || sqlite3_changes(transfer->to) == 0)
        return result;
    for (size_t i = 0; table->references[i][0] && result == 0; i++) {
        const char *column = table->references[i][1];
        autofree char *move = mem_printf("UPDATE %s SET %s = " LAST_ID " WHERE %s = ?1",
                                         table->references[i][0], column, column);
        result = database_run(transfer->to, NULL, move, DB_VALUES(id, DB_TEXT(table->name)), NULL,
                              NULL, transfer->err);
    }
    return result;
}

sqlite3 *audit_live_save(sqlite3 *db, const char *instance)
{
    sqlite3 *saved = NULL;
    sqlite3_open(":memory:", &saved);
    for (int i = 0; i < audit_format.version; i++)
        database_exec(saved, audit_format.migrations[i], NULL);
    copy_last_ids(db, saved, NULL);
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        autofree char *sql =
            mem_printf("SELECT * FROM %s WHERE %s", tables[i].name, tables[i].live);
        database_run(db, NULL, sql, DB_VALUES(DB_TEXT(instance)), copy_row,
                     &(struct transfer){saved, &tables[i], NULL}, NULL);
    }
    return saved;
}

int audit_live_restore(sqlite3 *saved, sqlite3 *db, struct error *err)
{
    int result = copy_last_ids(saved, db, err);
    for (size_t i = 0; i < COUNT_OF(tables) && result == 0; i++) {
        struct transfer transfer = {db, &tables[i], err};
        autofree char *ids = mem_printf("SELECT id, started_at FROM %s", tables[i].name);
        autofree char *rows = mem_printf("SELECT * FROM %s", tables[i].name);
        if (tables[i].references[0][0])
            result = database_run(saved, NULL, ids, NULL, 0, vacate_id, &transfer, err);
        if (result == 0)
            result = database_run(saved, NULL, rows, NULL, 0, copy_row, &transfer, err);
    }
    return result;
}

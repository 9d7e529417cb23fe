#include "db/audit_query.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "base/utf8.h"
#include "db/audit_format.h"

#define PAGE_BYTES (1 * MIB)
#define PAGE_FULL  (-EAGAIN)
#define VALUES_MAX 20

#define JOIN_SESSIONS "CROSS JOIN sessions s ON s.id = r.session_id "
#define BRIEF_COLUMNS                                                                              \
    "'id', r.id, 'session_id', session_id, 'parent_id', parent_id, 'uid', uid, 'client', client, " \
    "'profile', profile, 'workspace', workspace, 'kept', kept, "                                   \
    "'tool', tool, 'status', status, 'exit_code', exit_code, "                                     \
    "'started_at', r.started_at, 'duration_ms', duration_ms, 'cpu_ms', cpu_ms, "                   \
    "'peak_memory', peak_memory, 'runtime', runtime, 'enforcement', enforcement, 'error', error, " \
    "'breaches', json((SELECT json_group_array(kind) FROM breaches WHERE run_id = r.id)), "
#define DETAIL_COLUMNS                                                                             \
    "'input_name', input_name, 'abridged', abridged, 'input_bytes', input_bytes, "                 \
    "'stdout_bytes', stdout_bytes, 'stderr_bytes', stderr_bytes, "                                 \
    "'breach_details', json((SELECT json_group_array(json_object('kind', kind, 'limit_value', "    \
    "limit_value, 'observed', observed, 'scope', scope, 'source', source, 'detail', detail)) "     \
    "FROM breaches WHERE run_id = r.id)), "                                                        \
    "'events', json((SELECT json_group_array(json_object('at', at, 'kind', kind, 'detail', "       \
    "detail)) FROM (SELECT * FROM events WHERE run_id = r.id LIMIT 1000))), "
#define CHANGE_COUNT "'change_count', (SELECT count(*) FROM changes WHERE run_id = r.id), "
#define CHANGES                                                                                    \
    "'changes', json((SELECT json_group_array(json_object('path', path, 'kind', kind, "            \
    "'size_before', size_before, 'size_after', size_after, "                                       \
    "'restorable', json(iif(restorable, 'true', 'false')), 'scope', scope)) "                      \
    "FROM (SELECT * FROM changes WHERE run_id = r.id ORDER BY path LIKE '.git/%', path, id "       \
    "LIMIT 1000))), "
/* By way of a blob, since substr() of text stops at a NUL. */
#define CUT(column, bytes)                                                                         \
    "'" column "', CAST(substr(CAST(" column " AS BLOB), 1, " bytes ") AS TEXT)"

static const char *const columns[] = {
    [AUDIT_BRIEF] = BRIEF_COLUMNS CUT("input", "300"),
    [AUDIT_SAMPLE] = BRIEF_COLUMNS DETAIL_COLUMNS CHANGE_COUNT CUT("input", "8000") ", " CUT(
        "arguments", "2000") ", " CUT("stdout", "8000") ", " CUT("stderr", "8000"),
    [AUDIT_WHOLE] = BRIEF_COLUMNS DETAIL_COLUMNS CHANGE_COUNT CHANGES
    "'input', input, 'arguments', arguments, 'stdout', stdout, 'stderr', stderr",
};

/* A statement being put together. What people typed goes only into `values`. */
struct query {
    struct buf sql;
    struct database_value values[VALUES_MAX];
    size_t count;
    bool by_time; /* it tests the runs in that order, and does not collect those that match */
};

/* Each "?" in the condition stands for the value. */
static void where(struct query *query, const char *condition, struct database_value value)
{
    if (value.type == DATABASE_NULL || (value.type == DATABASE_TEXT && !value.bytes))
        return;
    query->values[query->count++] = value;
    buf_add_text(&query->sql, " AND ");
    for (; *condition; condition++) {
        buf_add_char(&query->sql, *condition);
        if (*condition == '?')
            buf_printf(&query->sql, "%zu", query->count);
    }
}

/* A glob with no slash before its end matches a name at any depth. An absolute one is a path of the
 * host or of the sandbox. "**" and a slash may also stand for no folder. Names like [id].js match
 * themselves. */
static void where_path(struct query *query, const char *glob)
{
    const char *slash = strchr(glob, '/');
    const char *root = !slash || (slash > glob && !slash[1]) ? "'*/'" : "'/'";
    const char *inside = text_after(glob, "./") ? glob + 2 : text_after(glob, "/workspace/");
    autofree char *condition =
        mem_printf("EXISTS (SELECT 1 FROM (SELECT %s || '/' || path || '/' AS subject FROM changes "
                   "WHERE run_id = r.id), (SELECT %s || trim(?, '/') || '/*' AS wanted) "
                   "WHERE subject GLOB wanted OR subject GLOB replace(wanted, '/**/', '/') "
                   "OR subject GLOB replace(wanted, '[', '[[]'))",
                   slash == glob && !inside ? "folder" : "''", root);
    where(query, condition, DB_TEXT(inside ? inside : glob));
}

static void add_filter(struct query *query, const struct audit_filter *filter)
{
    bool by_time = query->by_time;
    buf_printf(&query->sql, "FROM runs r %s" JOIN_SESSIONS "WHERE 1",
               by_time ? "INDEXED BY runs_by_time " : "");
    where(query, "uid = ?", filter->uid ? DB_INT(*filter->uid) : DB_NULL);
    where(query, "r.id = ?", DB_ID(filter->run));
    where(query, by_time ? "r.id > ?" : "r.id IN (SELECT id FROM runs WHERE id > ?)",
          DB_ID(filter->after));
    where(query, "parent_id = ?", DB_ID(filter->parent));
    where(query, "session_id = ?", DB_ID(filter->session));
    where(query, "r.started_at >= ?", DB_TEXT(filter->since));
    where(query, "r.started_at < ?", DB_TEXT(filter->until));
    where(query, "instr(lower(client), lower(?))", DB_TEXT(filter->client));
    where(query, "tool GLOB ?", DB_TEXT(filter->tool));
    where(query, "status = ?", DB_TEXT(filter->status));
    where(query,
          by_time ? "EXISTS (SELECT 1 FROM breaches WHERE run_id = r.id AND ? IN ('any', kind))"
                  : "r.id IN (SELECT run_id FROM breaches WHERE ? IN ('any', kind))",
          DB_TEXT(filter->breach));
    where(query,
          "(instr(input, ?) OR instr(arguments, ?) OR instr(stdout, ?) OR instr(stderr, ?) OR "
          "instr(error, ?) OR (input_name IS NULL AND instr(replace(input, '\",\"', ' '), ?)))",
          DB_TEXT(filter->text));
    if (filter->path)
        where_path(query, filter->path);
}

/* The doctor's probes fail on purpose, so they are left out unless a filter may be meant for
 * them. */
static void leave_out_probes(struct query *query, const struct audit_filter *filter)
{
    if (!filter->run && !filter->session && !filter->client && !filter->tool)
        where(query, "tool <> ?", DB_TEXT(AUDIT_DOCTOR));
}

struct page {
    struct buf rows; /* each ends with a newline */
    int64_t left;    /* of the limit */
    int64_t last_id;
    char *last_time;
};

static void add_json(struct buf *rows, sqlite3_stmt *row)
{
    const char *json = (const char *)sqlite3_column_text(row, 0);
    utf8_add_repaired(rows, json, (size_t)sqlite3_column_bytes(row, 0));
    buf_add_char(rows, '\n');
}

static int add_to_page(void *context, sqlite3_stmt *row)
{
    struct page *page = context;
    add_json(&page->rows, row);
    page->left--;
    page->last_id = sqlite3_column_int64(row, 1);
    mem_replace(&page->last_time, (const char *)sqlite3_column_text(row, 2));
    return page->rows.length < PAGE_BYTES ? 0 : PAGE_FULL;
}

static int read_page(sqlite3 *db, const struct audit_filter *filter, enum audit_detail detail,
                     bool oldest_first, struct page *page, struct error *err)
{
    /* A later page goes on along the index of times, or each would sort all that is left. Its start
       must be the only bound on that side, since SQLite seeks to just one. */
    struct query query = {.by_time = page->last_time != NULL};
    struct audit_filter rest = *filter;
    if (query.by_time)
        *(oldest_first ? &rest.since : &rest.until) = NULL;
    /* The page's rows are chosen first, so that sorting never builds their JSON. */
    buf_printf(&query.sql,
               "SELECT (SELECT json_object(%s) FROM runs r " JOIN_SESSIONS
               "WHERE r.id = chosen.id), id, started_at "
               "FROM (SELECT r.id, r.started_at ",
               columns[detail]);
    add_filter(&query, &rest);
    if (detail != AUDIT_WHOLE)
        leave_out_probes(&query, filter);
    autofree char *last_time = TAKE(page->last_time);
    autofree char *onward = mem_printf("(r.started_at, r.id) %c (?, %lld)",
                                       oldest_first ? '>' : '<', (long long)page->last_id);
    const char *order = oldest_first ? "ASC" : "DESC";
    where(&query, onward, DB_TEXT(last_time));
    buf_printf(&query.sql, " ORDER BY r.started_at %s, r.id %s LIMIT %lld) AS chosen", order, order,
               (long long)page->left);
    int result = database_run(db, NULL, buf_text(&query.sql), query.values, query.count,
                              add_to_page, page, err);
    buf_free(&query.sql);
    return result;
}

static int visit_rows(struct buf *rows, audit_visitor *visit, void *context)
{
    int result = 0;
    for (const char *row = buf_text(rows), *end; result >= 0 && (end = strchr(row, '\n'));
         row = end + 1)
        result = visit(context, row, (size_t)(end - row));
    buf_truncate(rows, 0);
    return result;
}

int audit_list_runs(sqlite3 *db, const struct audit_filter *filter, enum audit_detail detail,
                    bool oldest_first, audit_visitor *visit, void *context, struct error *err)
{
    struct page page = {.left = filter->limit > 0 ? filter->limit : INT64_MAX};
    int result;
    do {
        result = read_page(db, filter, detail, oldest_first, &page, err);
        int visited = visit_rows(&page.rows, visit, context);
        result = visited < 0 ? visited : result;
    } while (result == PAGE_FULL);
    buf_free(&page.rows);
    free(page.last_time);
    return result;
}

static int add_id(void *ids, sqlite3_stmt *row)
{
    int64_t id = sqlite3_column_int64(row, 0);
    buf_add(ids, &id, sizeof id);
    return 0;
}

int audit_find_changing_runs(sqlite3 *db, const struct audit_filter *filter, struct buf *ids,
                             struct error *err)
{
    struct query query = {0};
    buf_add_text(&query.sql, "SELECT r.id ");
    add_filter(&query, filter);
    buf_add_text(&query.sql, " AND (EXISTS (SELECT 1 FROM changes WHERE run_id = r.id)"
                             " OR EXISTS (SELECT 1 FROM changes WHERE made_by = r.id))");
    int result =
        database_run(db, NULL, buf_text(&query.sql), query.values, query.count, add_id, ids, err);
    buf_free(&query.sql);
    return result;
}

#define GROUP(name, object, rest)                                                                  \
    "'" name "', json((SELECT json_group_array(json_object(" object ")) FROM (" rest ")))"

/* clang-format off */
static const char summary[] =
    "), span AS (SELECT iif(julianday(max(started_at)) - julianday(min(started_at)) > 4, 10, "
    "iif(julianday(max(started_at)) - julianday(min(started_at)) > 0.1, 13, 16)) AS width FROM f) "
    "SELECT json_object('runs', count(*), 'sessions', count(DISTINCT session_id), "
    "'first', min(started_at), 'last', max(started_at), "
    "'duration_ms', round(total(duration_ms), 3), 'cpu_ms', round(total(cpu_ms), 3), "
    GROUP("statuses", "'status', status, 'runs', n",
          "SELECT status, count(*) n FROM f GROUP BY 1 ORDER BY 2 DESC") ", "
    GROUP("tools", "'tool', tool, 'runs', n, 'failed', failed, 'mean_ms', mean, 'max_ms', most",
          "SELECT tool, count(*) n, sum(status NOT IN ('success', 'running')) failed, "
          "round(avg(duration_ms), 3) mean, max(duration_ms) most "
          "FROM f GROUP BY 1 ORDER BY 2 DESC LIMIT 100") ", "
    GROUP("breaches", "'kind', kind, 'runs', n",
          "SELECT kind, count(*) n FROM f JOIN breaches ON run_id = id GROUP BY 1 ORDER BY 2 DESC") ", "
    GROUP("activity", "'at', at, 'runs', n, 'failed', failed",
          "SELECT * FROM (SELECT substr(started_at, 1, width) at, count(*) n, "
          "sum(status NOT IN ('success', 'running')) failed "
          "FROM f, span GROUP BY 1 ORDER BY 1 DESC LIMIT 400) ORDER BY at") ", "
    GROUP("slowest", "'id', id, 'tool', tool, 'status', status, 'duration_ms', duration_ms, "
          "'input', (SELECT substr(input, 1, 120) FROM runs WHERE runs.id = slow)",
          "SELECT *, id slow FROM f WHERE duration_ms IS NOT NULL ORDER BY duration_ms DESC LIMIT 10")
    ") FROM f";
/* clang-format on */

static int add_summary(void *rows, sqlite3_stmt *row)
{
    add_json(rows, row);
    return 0;
}

int audit_summarise(sqlite3 *db, const struct audit_filter *filter, audit_visitor *visit,
                    void *context, struct error *err)
{
    struct query query = {0};
    autobuf struct buf rows = {0};
    buf_add_text(&query.sql, "WITH f AS MATERIALIZED (SELECT r.id, session_id, tool, status, "
                             "r.started_at, duration_ms, cpu_ms ");
    add_filter(&query, filter);
    leave_out_probes(&query, filter);
    buf_add_text(&query.sql, summary);
    int result = database_run(db, NULL, buf_text(&query.sql), query.values, query.count,
                              add_summary, &rows, err);
    buf_free(&query.sql);
    return result < 0 ? result : visit_rows(&rows, visit, context);
}

char *audit_parse_time(const char *text, struct error *err)
{
    double seconds = 0;
    bool relative = units_parse_duration(text, &seconds, NULL) == 0;
    autofree char *shift = mem_printf("-%.3f seconds", seconds < 3e10 ? seconds : 3e10);
    char *time = NULL;
    sqlite3 *db = NULL;
    if ((relative || (strlen(text) >= 10 && text[4] == '-')) &&
        sqlite3_open(":memory:", &db) == SQLITE_OK)
        database_run(db, NULL, "SELECT strftime(" AUDIT_TIME ", ?, ?)",
                     DB_VALUES(DB_TEXT(relative ? "now" : text), DB_TEXT(shift)),
                     database_store_text, &time, NULL);
    sqlite3_close(db);
    if (!time)
        error_set(
            err, EINVAL,
            "\"%.60s\" is neither a duration, like 2h, nor a time in UTC, like 2026-01-31 14:00",
            text);
    return time;
}

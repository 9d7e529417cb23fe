#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <errno.h>
#include <event2/event.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "db/audit.h"
#include "db/audit_format.h"
#include "db/audit_query.h"

static const char *const steps[] = {
    "CREATE TABLE t (a); INSERT INTO t VALUES (40)",
    "ALTER TABLE t ADD b DEFAULT 2",
    "DELETE FROM t; this is not SQL",
};

static char folder[] = "/tmp/sandboxd-unit-XXXXXX";
static char path[64];

static void make_folder(void)
{
    cr_assert(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/" AUDIT_FILE, folder);
}

static void remove_folder(void)
{
    static const char *const suffixes[] = {"", "-wal", "-shm"};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        autofree char *file = mem_printf("%s%s", path, suffixes[i]);
        unlink(file);
    }
    rmdir(folder);
}

/* Opens it as a program with that format would, and returns the query's answer or -errno. */
static int64_t ask(int application, int version, const char *sql)
{
    struct database_format format = {"test database", application, steps, version};
    sqlite3 *db = NULL;
    int64_t answer = 0;
    int result = database_open(path, &format, DATABASE_WRITE, &db, NULL);
    if (result == 0)
        result = database_run(db, NULL, sql, NULL, 0, database_store_int, &answer, NULL);
    sqlite3_close(db);
    return result < 0 ? result : answer;
}

TestSuite(database, .init = make_folder, .fini = remove_folder);

Test(database, is_migrated_with_its_rows)
{
    cr_assert_eq(ask(1, 1, "SELECT a FROM t"), 40);
    cr_assert_eq(ask(1, 2, "SELECT a + b FROM t"), 42);
    cr_assert_eq(ask(1, 2, "PRAGMA user_version"), 2);
}

Test(database, a_migration_that_fails_changes_nothing)
{
    cr_assert_eq(ask(1, 1, "SELECT a FROM t"), 40);
    cr_assert_lt(ask(1, 3, "SELECT 1"), 0);
    cr_assert_eq(ask(1, 1, "SELECT a + (SELECT count(*) FROM pragma_table_info('t')) FROM t"), 41);
}

Test(database, a_newer_or_foreign_file_is_refused)
{
    cr_assert_eq(ask(1, 2, "SELECT 1"), 1);
    cr_assert_eq(ask(1, 1, "SELECT 1"), -EPROTONOSUPPORT);
    cr_assert_eq(ask(2, 2, "SELECT 1"), -EPROTONOSUPPORT);
}

Test(database, audit_that_is_locked_for_long_loses_events_first_and_catches_up_unasked)
{
    cr_redirect_stderr();
    struct event_base *loop = event_base_new();
    struct audit *audit = audit_open(loop, folder, "instance", NULL);
    int64_t id =
        audit_open_session(audit, &(struct audit_session){.profile = "p", .token = "t"}, NULL);
    sqlite3 *db = NULL;
    cr_assert_eq(sqlite3_open(path, &db), SQLITE_OK);
    cr_assert_eq(database_exec(db, "BEGIN IMMEDIATE", NULL), 0);
    cr_assert_eq(audit_end_session(audit, id, true, NULL), -EBUSY);
    for (int i = 0; i < 1100; i++)
        cr_assert_eq(audit_add_event(audit, "config", 0, 0, "", NULL), -EBUSY);
    cr_assert_eq(database_exec(db, "COMMIT", NULL), 0);

    event_base_dispatch(loop); /* which returns only when no timer is left */
    int64_t events = 0;
    database_run(db, NULL, "SELECT count(*) FROM events, sessions WHERE ended_at IS NOT NULL", NULL,
                 0, database_store_int, &events, NULL);
    cr_assert_eq(events, 1023);
    sqlite3_close(db);
    audit_close(audit);
    event_base_free(loop);

    char line[256];
    cr_assert(fgets(line, sizeof line, cr_get_redirected_stderr()) && strstr(line, "lost"));
}

static int count_step(void *count)
{
    ++*(int64_t *)count;
    return 0;
}

static int count_row(void *count, const char *json, size_t length)
{
    return count_step(count);
}

/* 300 runs with so much input that they take many pages. */
#define FILL_RUNS                                                                                  \
    "INSERT INTO sessions (id, uid, pid, profile, started_at) VALUES (1, 0, 1, 'p', '');"          \
    "WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i <= 300) "              \
    "INSERT INTO runs (id, session_id, parent_id, tool, status, started_at, input) "               \
    "SELECT i, 1, 1, 't', 'error', datetime(i, 'unixepoch'), printf('%.40000c', 'x') FROM n;"      \
    "INSERT INTO breaches (run_id, kind, scope, source) SELECT id, 'pids', '', '' FROM runs"

/* The steps that SQLite takes to list them all. */
static int64_t listing_cost(sqlite3 *db, const struct audit_filter *filter, bool oldest_first)
{
    int64_t cost = 0;
    int64_t rows = 0;
    sqlite3_progress_handler(db, 1, count_step, &cost);
    cr_assert_eq(audit_list_runs(db, filter, AUDIT_WHOLE, oldest_first, count_row, &rows, NULL), 0);
    sqlite3_progress_handler(db, 0, NULL, NULL);
    cr_assert_eq(rows, 300);
    return cost;
}

Test(database, a_filter_does_not_make_each_page_of_runs_read_them_all)
{
    static const struct audit_filter filters[] = {
        {.session = 1},
        {.parent = 1},
        {.after = 1},
        {.breach = "any"},
        {.since = "1970-01-01", .until = "1971-01-01"},
    };
    sqlite3 *db = NULL;
    cr_assert_eq(database_open(path, &audit_format, DATABASE_WRITE, &db, NULL), 0);
    cr_assert_eq(database_exec(db, FILL_RUNS, NULL), 0);
    for (int oldest_first = 0; oldest_first < 2; oldest_first++) {
        int64_t unfiltered = listing_cost(db, &(struct audit_filter){0}, oldest_first);
        for (size_t i = 0; i < COUNT_OF(filters); i++) {
            int64_t cost = listing_cost(db, &filters[i], oldest_first);
            cr_expect_lt(cost, unfiltered * 5 / 4, "filter %zu: %d steps, against %d", i, (int)cost,
                         (int)unfiltered);
        }
    }
    sqlite3_close(db);
}

#include <criterion/criterion.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "db/database.h"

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
    snprintf(path, sizeof path, "%s/db", folder);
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

#include "db/database.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define OPEN_WAIT_MS 5000
/* A file up to this size is read through when it is opened for writing. */
#define VERIFIED_SIZE (16 * MIB)

static int damaged(const char *path, const char *detail, struct error *err)
{
    return error_set(err, EUCLEAN,
                     "%s is damaged (%s), and was left as it is; move it aside with its -wal file "
                     "to start a new one, and save its rows with sqlite3's .recover",
                     path, detail);
}

static int unopened(const char *path, struct error *err)
{
    return error_set(err, EIO,
                     "cannot open %s and its -wal and -shm files as needed; check their "
                     "permissions, and the limit on open files",
                     path);
}

int database_error(sqlite3 *db, struct error *err)
{
    const char *path = sqlite3_db_filename(db, "main");
    int code = sqlite3_errcode(db);
    if (code == SQLITE_BUSY || code == SQLITE_LOCKED)
        return error_set(err, EBUSY,
                         "%s is locked by another program; end that program's transaction", path);
    int cause = code == SQLITE_IOERR || code == SQLITE_CANTOPEN ? sqlite3_system_errno(db) : 0;
    if (code == SQLITE_FULL || cause == ENOSPC || cause == EDQUOT ||
        sqlite3_extended_errcode(db) == SQLITE_IOERR_SHMSIZE)
        return error_set(err, ENOSPC, "the disk that holds %s is full; free some space", path);
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        return damaged(path, sqlite3_errmsg(db), err);
    if (code == SQLITE_READONLY || code == SQLITE_CANTOPEN)
        return unopened(path, err);
    return error_set(err, EIO, "%s: %s%s", path, sqlite3_errmsg(db),
                     code == SQLITE_IOERR ? "; check its disk for space, quota and faults" : "");
}

int database_exec(sqlite3 *db, const char *sql, struct error *err)
{
    return sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK ? 0 : database_error(db, err);
}

int database_begin(sqlite3 *db, struct error *err)
{
    return database_exec(db, "BEGIN IMMEDIATE", err);
}

int database_conclude(sqlite3 *db, int result, struct error *err)
{
    if (result < 0 || (result = database_exec(db, "COMMIT", err)) < 0)
        database_exec(db, "ROLLBACK", NULL);
    return result;
}

static void bind(sqlite3_stmt *statement, int place, const struct database_value *value)
{
    if (value->type == DATABASE_INT)
        sqlite3_bind_int64(statement, place, value->integer);
    else if (value->type == DATABASE_REAL)
        sqlite3_bind_double(statement, place, value->real);
    else if (value->type == DATABASE_TEXT)
        sqlite3_bind_text(statement, place, value->bytes, (int)value->integer, SQLITE_STATIC);
    else if (value->type == DATABASE_BLOB)
        sqlite3_bind_blob(statement, place, value->bytes, (int)value->integer, SQLITE_STATIC);
}

int database_run(sqlite3 *db, sqlite3_stmt **cache, const char *sql,
                 const struct database_value *values, size_t count, database_row *each,
                 void *context, struct error *err)
{
    sqlite3_stmt *statement = cache ? *cache : NULL;
    if (!statement && sqlite3_prepare_v2(db, sql, -1, &statement, NULL) != SQLITE_OK)
        return database_error(db, err);
    for (size_t i = 0; i < count; i++)
        bind(statement, (int)i + 1, &values[i]);

    int result = 0;
    for (int step; result >= 0 && (step = sqlite3_step(statement)) != SQLITE_DONE;)
        result = step != SQLITE_ROW ? database_error(db, err) : each ? each(context, statement) : 0;

    if (cache) {
        sqlite3_reset(statement);
        sqlite3_clear_bindings(statement);
        *cache = statement;
    } else {
        sqlite3_finalize(statement);
    }
    return result < 0 ? result : 0;
}

int database_store_int(void *int64, sqlite3_stmt *row)
{
    *(int64_t *)int64 = sqlite3_column_int64(row, 0);
    return 0;
}

int database_store_text(void *text, sqlite3_stmt *row)
{
    mem_replace(text, database_text(row, 0));
    return 0;
}

static int query_int(sqlite3 *db, const char *sql, int64_t *value, struct error *err)
{
    return database_run(db, NULL, sql, NULL, 0, database_store_int, value, err);
}

/* Reads every page. */
static int verify(sqlite3 *db, struct error *err)
{
    int64_t sound = 0;
    int result = query_int(db, "SELECT quick_check = 'ok' FROM pragma_quick_check(1)", &sound, err);
    if (result == 0 && !sound)
        return damaged(sqlite3_db_filename(db, "main"), "it fails PRAGMA quick_check", err);
    return result;
}

/* Returns the file's version, if it is one that we can use. */
static int identify(sqlite3 *db, const struct database_format *format, struct error *err)
{
    const char *path = sqlite3_db_filename(db, "main");
    int64_t version = 0;
    int64_t application = 0;
    int64_t objects = 0;
    int result = query_int(db, "SELECT count(*) FROM sqlite_master", &objects, err);
    if (result < 0 || (result = query_int(db, "PRAGMA user_version", &version, err)) < 0 ||
        (result = query_int(db, "PRAGMA application_id", &application, err)) < 0)
        return result;
    if (version > format->version)
        return error_set(err, EPROTONOSUPPORT,
                         "%s has format version %" PRId64 ", which is newer than this sandboxd's "
                         "%d; use the newer sandboxd and sandboxctl that wrote it, or with no "
                         "daemon running, move the file aside",
                         path, version, format->version);
    /* A file restored from `.dump` has lost its application id, and has its version set by hand. */
    if (version < 0 || (objects && !version) ||
        (application && application != format->application_id))
        return error_set(err, EPROTONOSUPPORT, "%s is not a sandboxd %s; move it aside", path,
                         format->name);
    return (int)version;
}

static int migrate(sqlite3 *db, const struct database_format *format, struct error *err)
{
    int result = database_begin(db, err);
    /* Check again under the lock: another process may have just migrated the file. */
    int version = result < 0 ? result : identify(db, format, err);
    for (result = version < 0 ? version : 0; result == 0 && version < format->version; version++)
        result = database_exec(db, format->migrations[version], err);

    autofree char *stamp =
        mem_printf("PRAGMA application_id = %d; PRAGMA user_version = %d; COMMIT",
                   format->application_id, format->version);
    if (result < 0 || (result = database_exec(db, stamp, err)) < 0)
        database_exec(db, "ROLLBACK", NULL);
    return result;
}

static off_t size_of(const char *path, const char *suffix)
{
    autofree char *whole = mem_printf("%s%s", path, suffix);
    struct stat info;
    return stat(whole, &info) == 0 ? info.st_size : 0;
}

/* If SQLite cannot open a file for writing, it silently opens it read-only. */
static int check_writable(sqlite3 *db, const char *path, struct error *err)
{
    sqlite3_busy_timeout(db, 0);
    int code = sqlite3_exec(db, "BEGIN IMMEDIATE; COMMIT", NULL, NULL, NULL);
    sqlite3_busy_timeout(db, OPEN_WAIT_MS);
    return code == SQLITE_READONLY || sqlite3_db_readonly(db, "main") ? unopened(path, err) : 0;
}

static int prepare_for_writing(sqlite3 *db, const char *path, int version,
                               const struct database_format *format, struct error *err)
{
    int result = size_of(path, "") <= (off_t)VERIFIED_SIZE ? verify(db, err) : 0;
    /* These can only be chosen before the first page is written. */
    autofree char *layout =
        mem_printf("PRAGMA page_size = %d; PRAGMA auto_vacuum = INCREMENTAL", format->page_size);
    if (result == 0 && version == 0)
        result = database_exec(db, layout, err);
    if (result == 0)
        result = database_exec(db, "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL", err);
    if (result == 0)
        result = check_writable(db, path, err);
    if (result == 0 && version < format->version)
        result = migrate(db, format, err);
    /* Without the WAL's files, someone who may only read the folder cannot open the database. */
    int yes = 1;
    sqlite3_file_control(db, "main", SQLITE_FCNTL_PERSIST_WAL, &yes);
    return result;
}

int database_open(const char *path, const struct database_format *format, enum database_mode mode,
                  sqlite3 **out, struct error *err)
{
    bool writing = mode == DATABASE_WRITE;
    /* SQLite would take this for a new database, and delete the log. */
    if (size_of(path, "") == 0 && size_of(path, "-wal") > 0 && access(path, F_OK) == 0)
        return damaged(path, "it is empty, and its log is not", err);
    if (writing && mknod(path, S_IFREG | 0600, 0) < 0 && errno != EEXIST)
        return error_errno(err, "cannot create the %s %s", format->name, path);
    if (access(path, writing ? R_OK | W_OK : R_OK) < 0)
        return error_errno(err, "cannot open the %s %s", format->name, path);

    sqlite3 *db = NULL;
    int flags = SQLITE_OPEN_NOMUTEX | (writing ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY);
    if (sqlite3_open_v2(path, &db, flags, NULL) != SQLITE_OK) {
        int cause = sqlite3_system_errno(db);
        error_set(err, EIO, "cannot open the %s %s: %s", format->name, path,
                  cause ? strerror(cause) : sqlite3_errmsg(db));
        sqlite3_close(db);
        return -EIO;
    }
    sqlite3_busy_timeout(db, OPEN_WAIT_MS);
    int result = identify(db, format, err);
    if (result >= 0 && writing)
        result = prepare_for_writing(db, path, result, format, err);
    else if (result >= 0 && result < format->version)
        result = error_set(err, result ? EPROTO : ENOENT,
                           "%s has an older format, which the daemon migrates when it starts; run "
                           "`sandboxctl stop` and then `sandboxctl doctor`, or for the system "
                           "service `sudo systemctl restart sandboxd`",
                           path);
    if (result < 0) {
        sqlite3_db_config(db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
        sqlite3_close(db);
        return result;
    }
    *out = db;
    return 0;
}

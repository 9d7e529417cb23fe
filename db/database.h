/* Opening a versioned SQLite file, and running statements on it.
 *
 * A file is brought to the current format in one transaction. One that is damaged, newer than this
 * program, or some other program's is refused and left exactly as it was. */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* An SQL expression. */
#define DATABASE_BYTES_USED                                                                        \
    "(SELECT (page_count - freelist_count) * page_size"                                            \
    "   FROM pragma_page_count, pragma_freelist_count, pragma_page_size)"

struct database_format {
    const char *name; /* for messages: "audit database" */
    int application_id;
    /* migrations[n] takes version n to n + 1, and an empty file is version 0. A released one never
     * changes: a new format is a new entry. */
    const char *const *migrations;
    int version;   /* how many there are */
    int page_size; /* of a new file; 0 is SQLite's default */
};

enum database_mode {
    DATABASE_READ,
    DATABASE_WRITE
};

/* Reading fails with -ENOENT if there is no such file. Writing creates it, in WAL mode. */
int database_open(const char *path, const struct database_format *format, enum database_mode mode,
                  sqlite3 **out, struct error *err);

/* Describes the connection's last failure, with what to do about it. Returns -EBUSY for a lock,
 * -ENOSPC for a full disk, -EUCLEAN for damage, and otherwise -EIO. */
int database_error(sqlite3 *db, struct error *err);
int database_exec(sqlite3 *db, const char *sql, struct error *err);
/* Starts a transaction, and takes the lock for writing. */
int database_begin(sqlite3 *db, struct error *err);
/* Commits, or rolls back if `result` is a failure. Returns `result`, or the commit's error. */
int database_conclude(sqlite3 *db, int result, struct error *err);

/* A value for a statement's parameter. A zeroed one is NULL. */
struct database_value {
    enum {
        DATABASE_NULL,
        DATABASE_INT,
        DATABASE_REAL,
        DATABASE_TEXT,
        DATABASE_BLOB
    } type;
    int64_t integer; /* or the length of `bytes`; -1 for a C string */
    double real;
    const void *bytes;
};

#define DB_NULL           ((struct database_value){DATABASE_NULL, 0, 0, NULL})
#define DB_INT(value)     ((struct database_value){DATABASE_INT, (int64_t)(value), 0, NULL})
#define DB_REAL(value)    ((struct database_value){DATABASE_REAL, 0, value, NULL})
#define DB_TEXT(text)     ((struct database_value){DATABASE_TEXT, -1, 0, text})
#define DB_BYTES(text, n) ((struct database_value){DATABASE_TEXT, (int64_t)(n), 0, text})
#define DB_BLOB(data, n)  ((struct database_value){DATABASE_BLOB, (int64_t)(n), 0, data})
/* Row ids start at 1, so 0 stands for none. */
#define DB_ID(id) ((id) ? DB_INT(id) : DB_NULL)
/* The `values` and `count` arguments, from a list of the above. */
#define DB_VALUES(...)                                                                             \
    (const struct database_value[]){__VA_ARGS__},                                                  \
        sizeof((const struct database_value[]){__VA_ARGS__}) / sizeof(struct database_value)

/* Called for each row. A negative result ends the query, and is returned from it. */
typedef int database_row(void *context, sqlite3_stmt *row);

/* Runs one statement to its end; `each` may be NULL. With `cache`, the statement is prepared once
 * and kept there, for the caller to finalize. */
int database_run(sqlite3 *db, sqlite3_stmt **cache, const char *sql,
                 const struct database_value *values, size_t count, database_row *each,
                 void *context, struct error *err);
/* A database_row that stores the first column in an int64_t. */
int database_store_int(void *int64, sqlite3_stmt *row);
/* One that stores a copy of it in a `char *`, which held NULL or an earlier copy. */
int database_store_text(void *text, sqlite3_stmt *row);

static inline const char *database_text(sqlite3_stmt *row, int column)
{
    return (const char *)sqlite3_column_text(row, column);
}

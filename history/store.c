#include "history/store.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"

static const char *const migrations[] = {
    "CREATE TABLE folder (path TEXT NOT NULL, stored_bytes INTEGER NOT NULL);\n"
    /* `changed_at` is when a run last changed a file to or from it, or 0 if none has. */
    "CREATE TABLE contents (\n"
    "  id         INTEGER PRIMARY KEY,\n"
    "  hash       TEXT NOT NULL UNIQUE,\n"
    "  size       INTEGER NOT NULL,\n"
    "  changed_at INTEGER NOT NULL DEFAULT 0\n"
    ");\n"
    "CREATE TABLE small (id INTEGER PRIMARY KEY, data BLOB);\n"
    "CREATE TABLE baseline (\n"
    "  path TEXT PRIMARY KEY, mode, uid, gid, size, hash, inode, ctime, gap, made_by\n"
    ") WITHOUT ROWID;\n"
    "CREATE INDEX baseline_gaps ON baseline (gap) WHERE gap <> 0;\n"
    "CREATE INDEX baseline_inodes ON baseline (inode);\n"
    /* Changes on their way to the audit. */
    "CREATE TABLE outbox (\n"
    "  id INTEGER PRIMARY KEY, run, path, restorable, scope, before BLOB, after BLOB, moved_in,\n"
    "  made_by\n"
    ");\n"
    /* Contents whose loss the audit has yet to be told of. */
    "CREATE TABLE dropped (id INTEGER PRIMARY KEY, hash TEXT NOT NULL);\n",
};

static const struct database_format format = {
    .name = "history",
    .application_id = 0x73627868, /* "sbxh" */
    .migrations = migrations,
    .version = COUNT_OF(migrations),
    .page_size = 16384, /* most files fit in one, with little waste */
};

char *store_path(const char *state_folder, const char *folder)
{
    char hash[CONTENT_HASH_SIZE];
    content_hash(folder, strlen(folder), hash);
    return mem_printf("%s/history/%.32s", state_folder, hash);
}

char *store_folder(const char *path)
{
    autofree char *index = mem_printf("%s/index.db", path);
    sqlite3 *db = NULL;
    char *folder = NULL;
    if (database_open(index, &format, DATABASE_READ, &db, NULL) == 0)
        database_run(db, NULL, "SELECT path FROM folder", NULL, 0, database_store_text, &folder,
                     NULL);
    sqlite3_close(db);
    return folder;
}

struct store *store_open(const char *state_folder, const char *folder, enum database_mode mode,
                         struct error *err)
{
    struct store *store = mem_alloc(sizeof *store);
    store->path = store_path(state_folder, folder);
    autofree char *large = mem_printf("%s/large", store->path);
    autofree char *index = mem_printf("%s/index.db", store->path);
    int result = mode == DATABASE_WRITE && (errno = -file_make_folders(large))
                     ? error_errno(err, "cannot make %s", large)
                     : database_open(index, &format, mode, &store->db, err);
    if (result == 0 && mode == DATABASE_WRITE)
        result =
            database_run(store->db, NULL,
                         "INSERT INTO folder SELECT ?, 0 WHERE NOT EXISTS (SELECT 1 FROM folder)",
                         DB_VALUES(DB_TEXT(folder)), NULL, NULL, err);
    if (result == 0) /* so that the space of a large transaction is given back */
        result = database_exec(store->db, "PRAGMA journal_size_limit = 8388608", err);
    if (result < 0)
        store_close(TAKE(store));
    return store;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    sqlite3_close(store->db);
    free(store->path);
    free(store);
}

static int delete_entry(const char *path, const struct stat *info, int type, struct FTW *place)
{
    return remove(path);
}

void store_delete(struct store *store)
{
    nftw(store->path, delete_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static int open_small(void *fd, sqlite3_stmt *row)
{
    const void *data = sqlite3_column_blob(row, 0);
    *(int *)fd = file_in_memory(data ? data : "", (size_t)sqlite3_column_bytes(row, 0));
    return 0;
}

int store_read(struct store *store, const char *hash, struct error *err)
{
    autoclose int fd = -1;
    int result = database_run(store->db, NULL,
                              "SELECT data FROM contents JOIN small USING (id) WHERE hash = ?",
                              DB_VALUES(DB_TEXT(hash)), open_small, &fd, err);
    if (result < 0)
        return result;
    autofree char *path = mem_printf("%s/large/%s", store->path, hash);
    if (fd < 0 && (!*hash || (fd = open(path, O_RDONLY | O_CLOEXEC)) < 0))
        return *hash && errno != ENOENT ? error_errno(err, "cannot open %s", path)
                                        : error_set(err, ENOENT, "its content is not stored");
    char actual[CONTENT_HASH_SIZE];
    if (content_hash_file(fd, actual) < 0 || !text_equal(actual, hash))
        return error_set(err, EUCLEAN, "its stored content is damaged, in %s", store->path);
    return mem_take_fd(&fd);
}

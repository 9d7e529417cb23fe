#include "db/audit_changes.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "base/utf8.h"

/* The daemon's loop waits while the audit is locked. */
#define BURST 200  /* rows */
#define PAUSE 3000 /* microseconds */

#define VERSION_COLUMNS(side)    "mode_" side ", uid_" side ", gid_" side ", size_" side ", hash_" side
#define BOTH_VERSIONS            VERSION_COLUMNS("before") ", " VERSION_COLUMNS("after")
#define IF_THERE(version, value) ((version).mode ? (value) : DB_NULL)
#define VERSION_VALUES(version)                                                                    \
    IF_THERE(version, DB_INT((version).mode)), IF_THERE(version, DB_INT((version).uid)),           \
        IF_THERE(version, DB_INT((version).gid)), IF_THERE(version, DB_INT((version).size)),       \
        DB_TEXT(*(version).hash ? (version).hash : NULL)

const char *audit_changes_kind(const struct change *change)
{
    return !change->before.mode ? "added" : change->after.mode ? "modified" : "deleted";
}

bool audit_changes_loses_cache(const struct change *change)
{
    return text_equal(change->before.hash, HASH_OF_LOST_CACHE);
}

bool file_version_equal(const struct file_version *a, const struct file_version *b)
{
    return a->mode == b->mode &&
           (!a->mode || S_ISDIR(a->mode) || (*a->hash && text_equal(a->hash, b->hash)));
}

int audit_changes_add(sqlite3 *db, sqlite3_stmt **cache, const struct change *change,
                      struct error *err)
{
    size_t length = strlen(change->path);
    autobuf struct buf text = {0};
    utf8_add_repaired(&text, change->path, length);
    bool is_text = text_equal(buf_text(&text), change->path);
    return database_run(db, cache,
                        "INSERT INTO changes (run_id, folder, path, raw_path, kind, restorable, "
                        "scope, " BOTH_VERSIONS ", moved_in, made_by) "
                        "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                        DB_VALUES(DB_INT(change->run), DB_TEXT(change->folder),
                                  DB_TEXT(buf_text(&text)),
                                  is_text ? DB_NULL : DB_BLOB(change->path, length),
                                  DB_TEXT(audit_changes_kind(change)), DB_INT(change->restorable),
                                  DB_TEXT(change->scope), VERSION_VALUES(change->before),
                                  VERSION_VALUES(change->after), DB_TEXT(change->moved_in),
                                  change->made_by ? DB_INT(change->made_by) : DB_NULL),
                        NULL, NULL, err);
}

static struct file_version read_version(sqlite3_stmt *row, int column)
{
    struct file_version version = {
        .mode = (mode_t)sqlite3_column_int64(row, column),
        .uid = (uid_t)sqlite3_column_int64(row, column + 1),
        .gid = (gid_t)sqlite3_column_int64(row, column + 2),
        .size = sqlite3_column_int64(row, column + 3),
    };
    const char *hash = database_text(row, column + 4);
    snprintf(version.hash, sizeof version.hash, "%s", hash ? hash : "");
    return version;
}

struct reader {
    change_visitor *visit;
    void *context;
};

static int read_change(void *context, sqlite3_stmt *row)
{
    const struct reader *reader = context;
    struct change change = {
        .run = sqlite3_column_int64(row, 0),
        .folder = database_text(row, 1),
        .path = database_text(row, 2),
        .restorable = sqlite3_column_int(row, 3),
        .scope = database_text(row, 4),
        .before = read_version(row, 5),
        .after = read_version(row, 10),
        .moved_in = database_text(row, 15),
        .made_by = sqlite3_column_int64(row, 16),
    };
    if (change.made_by && audit_changes_loses_cache(&change))
        change.before = (struct file_version){0};
    return reader->visit(reader->context, &change);
}

int audit_changes_each(sqlite3 *db, const int64_t *runs, size_t count, change_visitor *visit,
                       void *context, struct error *err)
{
    autobuf struct buf list = {0};
    buf_add_char(&list, '[');
    for (size_t i = 0; i < count; i++)
        buf_printf(&list, "%s%" PRId64, i ? "," : "", runs[i]);
    buf_add_char(&list, ']');
    return database_run(db, NULL,
                        "WITH chosen AS (SELECT value FROM json_each(?)) "
                        "SELECT run_id, folder, coalesce(CAST(raw_path AS TEXT), path), "
                        "restorable, scope, " BOTH_VERSIONS ", moved_in, "
                        "CASE WHEN made_by IN chosen THEN made_by END FROM changes "
                        "WHERE run_id IN chosen ORDER BY 2, 3, id",
                        DB_VALUES(DB_TEXT(buf_text(&list))), read_change,
                        &(struct reader){visit, context}, err);
}

struct merger {
    struct reader reader;
    struct change net;
    char *folder;
    char *path;
    char *scope;
};

static int flush(struct merger *merger)
{
    struct change *net = &merger->net;
    if (file_version_equal(&net->before, &net->after) && !audit_changes_loses_cache(net))
        return 0;
    net->folder = merger->folder;
    net->path = merger->path;
    net->scope = merger->scope;
    return merger->reader.visit(merger->reader.context, net);
}

static int merge(void *context, const struct change *change)
{
    struct merger *merger = context;
    if (text_equal(merger->path, change->path) && text_equal(merger->folder, change->folder)) {
        if (!merger->net.before.mode && audit_changes_loses_cache(change) &&
            !merger->net.after.mode) {
            merger->net.before = change->before; /* the user made it between the runs */
            merger->net.restorable = change->restorable;
        }
        merger->net.run = change->run;
        merger->net.after = change->after;
        merger->net.restorable &=
            *change->after.hash || !change->after.mode || S_ISDIR(change->after.mode);
        if (!text_equal(change->scope, SCOPE_RUN))
            mem_replace(&merger->scope, change->scope);
        return 0;
    }
    int result = flush(merger);
    merger->net = *change;
    merger->net.moved_in = NULL;
    mem_replace(&merger->folder, change->folder);
    mem_replace(&merger->path, change->path);
    mem_replace(&merger->scope, change->scope);
    return result;
}

int audit_changes_net(sqlite3 *db, const int64_t *runs, size_t count, change_visitor *visit,
                      void *context, struct error *err)
{
    struct merger merger = {.reader = {visit, context}};
    int result = audit_changes_each(db, runs, count, merge, &merger, err);
    if (result == 0)
        result = flush(&merger);
    free(merger.folder);
    free(merger.path);
    free(merger.scope);
    return result < 0 ? result : 0;
}

static int add_burst(void *bursts, sqlite3_stmt *row)
{
    int64_t range[] = {sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1)};
    buf_add(bursts, range, sizeof range);
    return 0;
}

int audit_changes_lose_folder(sqlite3 *db, const char *folder, struct error *err)
{
    autobuf struct buf bursts = {0};
    int result = database_run(
        db, NULL,
        "SELECT min(id), max(id) FROM changes WHERE folder = ? AND restorable GROUP BY id / ?",
        DB_VALUES(DB_TEXT(folder), DB_INT(BURST)), add_burst, &bursts, err);
    const int64_t *ids = (const void *)buf_text(&bursts);
    for (size_t i = 0; result == 0 && i < bursts.length / sizeof *ids; i += 2) {
        result = database_run(
            db, NULL, "UPDATE changes SET restorable = 0 WHERE folder = ? AND id BETWEEN ? AND ?",
            DB_VALUES(DB_TEXT(folder), DB_INT(ids[i]), DB_INT(ids[i + 1])), NULL, NULL, err);
        usleep(PAUSE);
    }
    return result;
}

int audit_changes_lose_content(sqlite3 *db, const char *folder, const char *hash, struct error *err)
{
    return database_run(db, NULL,
                        "UPDATE changes SET restorable = 0 WHERE hash_before = ? AND folder = ?",
                        DB_VALUES(DB_TEXT(hash), DB_TEXT(folder)), NULL, NULL, err);
}

bool audit_scope_is_shared(const char *scope)
{
    return scope &&
           text_is_among(scope, " " SCOPE_OVERLAP " " SCOPE_BACKGROUND " " SCOPE_BESIDE_CALL " ");
}

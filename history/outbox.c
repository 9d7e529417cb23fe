#include "history/outbox.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "db/audit_format.h"

/* The daemon's loop waits while the audit is locked, so it is locked only for moments. */
#define BURST        200  /* rows */
#define PAUSE        3000 /* microseconds */
#define LOCK_WAIT_MS 1000

struct queue {
    const char *select;
    const char *delete;
    database_row *send;
};

enum {
    QUEUES = 2
};

struct outbox {
    sqlite3 *db;
    sqlite3_stmt *add;
    sqlite3_stmt *select[QUEUES];
    char *folder;

    char *audit_path;
    sqlite3 *audit; /* NULL until it is needed */
    ino_t audit_inode;
    sqlite3_stmt *add_to_audit;

    /* Of the burst that is being sent. */
    int64_t last;
    size_t count;
    struct error *err;
};

static void close_audit(struct outbox *outbox)
{
    sqlite3_finalize(TAKE(outbox->add_to_audit));
    sqlite3_close(TAKE(outbox->audit));
}

/* The audit may have been deleted or replaced. */
static int open_audit(struct outbox *outbox, struct error *err)
{
    struct stat info;
    if (stat(outbox->audit_path, &info) < 0)
        return error_errno(err, "cannot open %s", outbox->audit_path);
    if (outbox->audit && info.st_ino == outbox->audit_inode)
        return 0;
    close_audit(outbox);
    int result =
        database_open(outbox->audit_path, &audit_format, DATABASE_WRITE, &outbox->audit, err);
    if (result < 0)
        return result;
    outbox->audit_inode = info.st_ino;
    sqlite3_busy_timeout(outbox->audit, LOCK_WAIT_MS);
    /* Checkpoints are left to the daemon: see db/checkpointer.c for how they can lose a commit. */
    sqlite3_wal_autocheckpoint(outbox->audit, 0);
    sqlite3_db_config(outbox->audit, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    return 0;
}

static int start_row(struct outbox *outbox, sqlite3_stmt *row)
{
    outbox->last = sqlite3_column_int64(row, 0);
    if (outbox->count++)
        return 0;
    int result = open_audit(outbox, outbox->err);
    return result < 0 ? result : database_begin(outbox->audit, outbox->err);
}

static struct file_version read_version(sqlite3_stmt *row, int column)
{
    struct file_version version = {0};
    if (sqlite3_column_bytes(row, column) == sizeof version)
        memcpy(&version, sqlite3_column_blob(row, column), sizeof version);
    version.hash[sizeof version.hash - 1] = '\0';
    return version;
}

static int send_change(void *context, sqlite3_stmt *row)
{
    struct outbox *outbox = context;
    struct change change = {
        .run = sqlite3_column_int64(row, 1),
        .folder = outbox->folder,
        .path = database_text(row, 2),
        .restorable = sqlite3_column_int(row, 3),
        .scope = database_text(row, 4),
        .before = read_version(row, 5),
        .after = read_version(row, 6),
        .moved_in = database_text(row, 7),
        .made_by = sqlite3_column_int64(row, 8),
    };
    int result = start_row(outbox, row);
    if (result < 0 || !change.path || !change.scope) /* a damaged row must not hold up the rest */
        return result;
    return audit_changes_add(outbox->audit, &outbox->add_to_audit, &change, outbox->err);
}

static int send_loss(void *context, sqlite3_stmt *row)
{
    struct outbox *outbox = context;
    int result = start_row(outbox, row);
    if (result < 0 || sqlite3_column_int(row, 2)) /* it has been stored again */
        return result;
    return audit_changes_lose_content(outbox->audit, outbox->folder, database_text(row, 1),
                                      outbox->err);
}

static const struct queue queues[QUEUES] = {
    {"SELECT id, run, path, restorable, scope, before, after, moved_in, made_by FROM outbox "
     "ORDER BY id LIMIT ?",
     "DELETE FROM outbox WHERE id <= ?", send_change},
    {"SELECT id, hash, hash IN (SELECT hash FROM contents) FROM dropped ORDER BY id LIMIT ?",
     "DELETE FROM dropped WHERE id <= ?", send_loss},
};

/* Returns whether there may be more, or -errno. */
static int send_burst(struct outbox *outbox, size_t i, struct error *err)
{
    outbox->count = 0;
    outbox->err = err;
    int result = database_run(outbox->db, &outbox->select[i], queues[i].select,
                              DB_VALUES(DB_INT(BURST)), queues[i].send, outbox, err);
    if (!outbox->count || !outbox->audit)
        return result;
    if ((result = database_conclude(outbox->audit, result, err)) == 0)
        result = database_run(outbox->db, NULL, queues[i].delete, DB_VALUES(DB_INT(outbox->last)),
                              NULL, NULL, err);
    return result < 0 ? result : outbox->count == BURST;
}

int outbox_send(struct outbox *outbox, struct progress *progress, struct error *err)
{
    int result = 0;
    for (size_t i = 0; i < QUEUES && result == 0; i++) {
        while ((result = send_burst(outbox, i, err)) > 0) {
            progress_add(progress, BURST);
            usleep(PAUSE);
        }
    }
    return result;
}

int outbox_add(struct outbox *outbox, const struct change *change, struct error *err)
{
    return database_run(
        outbox->db, &outbox->add, "INSERT INTO outbox VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
        DB_VALUES(DB_INT(change->run), DB_TEXT(change->path), DB_INT(change->restorable),
                  DB_TEXT(change->scope), DB_BLOB(&change->before, sizeof change->before),
                  DB_BLOB(&change->after, sizeof change->after), DB_TEXT(change->moved_in),
                  DB_INT(change->made_by)),
        NULL, NULL, err);
}

int outbox_read_sent(struct outbox *outbox, int64_t run, change_visitor *visit, void *context,
                     struct error *err)
{
    int result = open_audit(outbox, err);
    return result < 0 ? result : audit_changes_net(outbox->audit, &run, 1, visit, context, err);
}

int outbox_report_deletion(const char *state_folder, const char *folder, struct error *err)
{
    autofree char *path = mem_printf("%s/" AUDIT_FILE, state_folder);
    struct outbox outbox = {.audit_path = path};
    int result = open_audit(&outbox, err);
    if (result == 0)
        result = audit_changes_lose_folder(outbox.audit, folder, err);
    close_audit(&outbox);
    return result;
}

struct outbox *outbox_new(struct store *store, const char *state_folder, const char *folder)
{
    struct outbox *outbox = mem_alloc(sizeof *outbox);
    outbox->db = store->db;
    outbox->folder = mem_strdup(folder);
    outbox->audit_path = mem_printf("%s/audit.db", state_folder);
    return outbox;
}

void outbox_free(struct outbox *outbox)
{
    if (!outbox)
        return;
    close_audit(outbox);
    sqlite3_finalize(outbox->add);
    for (size_t i = 0; i < QUEUES; i++)
        sqlite3_finalize(outbox->select[i]);
    free(outbox->folder);
    free(outbox->audit_path);
    free(outbox);
}

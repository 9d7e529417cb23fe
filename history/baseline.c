#include "history/baseline.h"

#include <stdio.h>
#include <sys/stat.h>

enum statement {
    GET,
    SET,
    DELETE,
    LIST_ALL,
    LIST_BENEATH,
    LIST_CACHES,
    LIST_LINKS,
    FIND_GAP,
    STATEMENTS
};

static const char *const statements[STATEMENTS] = {
    [GET] = ("SELECT mode, uid, gid, size, hash, inode, ctime, gap, made_by FROM baseline "
             "WHERE path = ?"),
    [SET] = "REPLACE INTO baseline VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
    [DELETE] = "DELETE FROM baseline WHERE path = ?",
    [LIST_ALL] = "SELECT path FROM baseline",
    /* '0' is the character after '/'. */
    [LIST_BENEATH] = "SELECT path FROM baseline WHERE path > ?1 || '/' AND path < ?1 || '0'",
    [LIST_CACHES] = "SELECT path FROM baseline WHERE mode & ? = ? AND hash <> ''",
    [LIST_LINKS] = "SELECT path FROM baseline WHERE inode IN (SELECT value FROM json_each(?))",
    [FIND_GAP] = "SELECT path, gap FROM baseline WHERE gap <> 0 ORDER BY gap DESC LIMIT 1",
};

struct baseline {
    sqlite3 *db;
    sqlite3_stmt *prepared[STATEMENTS];
};

static int run(struct baseline *baseline, enum statement which, const struct database_value *values,
               size_t count, database_row *each, void *context, struct error *err)
{
    return database_run(baseline->db, &baseline->prepared[which], statements[which], values, count,
                        each, context, err);
}

/* A damaged row counts as one whose content could not be read. */
static enum gap gap_in(sqlite3_stmt *row, int column)
{
    int64_t gap = sqlite3_column_int64(row, column);
    return gap >= GAP_NONE && gap <= GAP_NO_ROOM ? (enum gap)gap : GAP_UNREADABLE;
}

static int read_entry(void *context, sqlite3_stmt *row)
{
    struct baseline_entry *entry = context;
    *entry = (struct baseline_entry){
        .version.mode = (mode_t)sqlite3_column_int64(row, 0),
        .version.uid = (uid_t)sqlite3_column_int64(row, 1),
        .version.gid = (gid_t)sqlite3_column_int64(row, 2),
        .version.size = sqlite3_column_int64(row, 3),
        .inode = sqlite3_column_int64(row, 5),
        .ctime = sqlite3_column_int64(row, 6),
        .gap = gap_in(row, 7),
        .made_by = sqlite3_column_int64(row, 8),
    };
    const char *hash = database_text(row, 4);
    snprintf(entry->version.hash, sizeof entry->version.hash, "%s", hash ? hash : "");
    return 0;
}

int baseline_get(struct baseline *baseline, const char *path, struct baseline_entry *entry,
                 struct error *err)
{
    *entry = (struct baseline_entry){0};
    return run(baseline, GET, DB_VALUES(DB_TEXT(path)), read_entry, entry, err);
}

int baseline_set(struct baseline *baseline, const char *path, const struct baseline_entry *entry,
                 struct error *err)
{
    const struct file_version *version = &entry->version;
    if (!version->mode)
        return run(baseline, DELETE, DB_VALUES(DB_TEXT(path)), NULL, NULL, err);
    return run(baseline, SET,
               DB_VALUES(DB_TEXT(path), DB_INT(version->mode), DB_INT(version->uid),
                         DB_INT(version->gid), DB_INT(version->size), DB_TEXT(version->hash),
                         DB_INT(entry->inode), DB_INT(entry->ctime), DB_INT(entry->gap),
                         DB_INT(entry->made_by)),
               NULL, NULL, err);
}

int baseline_clear(struct baseline *baseline, struct error *err)
{
    return database_exec(baseline->db, "DELETE FROM baseline", err);
}

static int add_path(void *paths, sqlite3_stmt *row)
{
    STRV_ADD(paths, database_text(row, 0));
    return 0;
}

int baseline_list(struct baseline *baseline, const char *folder, struct strv *paths,
                  struct error *err)
{
    return *folder ? run(baseline, LIST_BENEATH, DB_VALUES(DB_TEXT(folder)), add_path, paths, err)
                   : run(baseline, LIST_ALL, NULL, 0, add_path, paths, err);
}

int baseline_list_caches(struct baseline *baseline, struct strv *paths, struct error *err)
{
    return run(baseline, LIST_CACHES, DB_VALUES(DB_INT(S_IFMT), DB_INT(S_IFDIR)), add_path, paths,
               err);
}

int baseline_list_links(struct baseline *baseline, const struct strv *inodes, struct strv *paths,
                        struct error *err)
{
    autofree char *items = strv_join(inodes, ",");
    autofree char *list = mem_printf("[%s]", items);
    return run(baseline, LIST_LINKS, DB_VALUES(DB_TEXT(list)), add_path, paths, err);
}

struct found_gap {
    char **path;
    int gap;
};

static int read_gap(void *context, sqlite3_stmt *row)
{
    struct found_gap *found = context;
    found->gap = (int)gap_in(row, 1);
    return database_store_text(found->path, row);
}

int baseline_find_gap(struct baseline *baseline, char **path, struct error *err)
{
    struct found_gap found = {path, GAP_NONE};
    int result = run(baseline, FIND_GAP, NULL, 0, read_gap, &found, err);
    return result < 0 ? result : found.gap;
}

struct baseline *baseline_new(struct store *store)
{
    struct baseline *baseline = mem_alloc(sizeof *baseline);
    baseline->db = store->db;
    return baseline;
}

void baseline_free(struct baseline *baseline)
{
    if (!baseline)
        return;
    for (int i = 0; i < STATEMENTS; i++)
        sqlite3_finalize(baseline->prepared[i]);
    free(baseline);
}

#include "history/contents.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/strv.h"

#define SMALL_MAX       (32 * KIB) /* a row is quicker than a file up to about this size */
#define TRANSACTION_MAX (16 * MIB)
/* Left free on top of min_free, so that history is not the reason why calls are refused. */
#define DISK_MARGIN (2 * TRANSACTION_MAX)

enum statement {
    FIND,
    ADD,
    ADD_SMALL,
    NOTE_CHANGE,
    GET_TOTAL,
    SET_TOTAL,
    LIST_OLDEST,
    DROP,
    DROP_SMALL,
    NOTE_DROPPED,
    STATEMENTS
};

static const char *const statements[STATEMENTS] = {
    [FIND] = "SELECT id FROM contents WHERE hash = ?",
    [ADD] = "INSERT INTO contents (hash, size) VALUES (?, ?)",
    [ADD_SMALL] = "INSERT INTO small VALUES (last_insert_rowid(), ?)",
    [NOTE_CHANGE] = "UPDATE contents SET changed_at = ? WHERE hash = ?",
    [GET_TOTAL] = "SELECT stored_bytes FROM folder",
    [SET_TOTAL] = "UPDATE folder SET stored_bytes = ?",
    [LIST_OLDEST] = ("SELECT id, hash, size, changed_at FROM contents WHERE changed_at < ? "
                     "AND hash NOT IN (SELECT hash FROM baseline) ORDER BY changed_at, id"),
    [DROP] = "DELETE FROM contents WHERE id = ?",
    [DROP_SMALL] = "DELETE FROM small WHERE id = ?",
    [NOTE_DROPPED] = "INSERT INTO dropped (hash) VALUES (?)",
};

struct contents {
    struct store *store;
    struct contents_limits limits;
    sqlite3_stmt *prepared[STATEMENTS];
    int64_t total;
    int64_t started_at; /* of this batch, in microseconds since 1970 */
    bool exhausted;     /* nothing more can be dropped in this batch */
    size_t uncommitted;
};

static int run(struct contents *contents, enum statement which, const struct database_value *values,
               size_t count, int64_t *answer, struct error *err)
{
    return database_run(contents->store->db, &contents->prepared[which], statements[which], values,
                        count, answer ? database_store_int : NULL, answer, err);
}

static char *large_path(const struct contents *contents, const char *name)
{
    return mem_printf("%s/large/%s", contents->store->path, name);
}

/* A size from the store, which may be damaged, that is safe to reckon with. */
static int64_t bounded(int64_t size)
{
    return MAX(0, MIN(size, INT64_MAX / 4));
}

int contents_start(struct contents *contents, struct error *err)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    contents->started_at = (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
    contents->exhausted = false;
    int result = run(contents, GET_TOTAL, NULL, 0, &contents->total, err);
    contents->total = bounded(contents->total);
    return result;
}

int contents_commit(struct contents *contents, struct error *err)
{
    contents->uncommitted = 0;
    int result = run(contents, SET_TOTAL, DB_VALUES(DB_INT(contents->total)), NULL, err);
    return database_conclude(contents->store->db, result, err);
}

int contents_commit_if_large(struct contents *contents, struct error *err)
{
    if (contents->uncommitted < TRANSACTION_MAX)
        return 0;
    int result = contents_commit(contents, err);
    return result < 0 ? result : database_begin(contents->store->db, err);
}

struct dropping {
    struct contents *contents;
    int64_t target; /* for the total */
    int64_t cutoff; /* what is older goes whatever the total is */
    struct strv files;
    struct error *err;
};

static int consider_dropping(void *context, sqlite3_stmt *row)
{
    struct dropping *dropping = context;
    struct contents *contents = dropping->contents;
    struct database_value id = DB_INT(sqlite3_column_int64(row, 0));
    const char *hash = database_text(row, 1);
    int64_t size = sqlite3_column_int64(row, 2);
    int64_t changed_at = sqlite3_column_int64(row, 3);
    if (changed_at > dropping->cutoff && contents->total <= dropping->target)
        return 0;
    contents->total = bounded(contents->total - bounded(size));
    if (size > (int64_t)SMALL_MAX && !strchr(hash, '/'))
        STRV_ADD(&dropping->files, hash);
    int result = run(contents, DROP, &id, 1, NULL, dropping->err);
    if (result == 0)
        result = run(contents, DROP_SMALL, &id, 1, NULL, dropping->err);
    if (result == 0 && changed_at)
        result = run(contents, NOTE_DROPPED, DB_VALUES(DB_TEXT(hash)), NULL, dropping->err);
    return result;
}

/* A file is deleted after its row, so that no row is ever without its content. */
static int drop_oldest(struct contents *contents, int64_t target, struct error *err)
{
    sqlite3 *db = contents->store->db;
    int64_t age = (int64_t)(contents->limits.max_age * 1e6);
    struct dropping dropping = {contents, target,
                                age && age < contents->started_at ? contents->started_at - age : 0,
                                .err = err};
    int result =
        database_run(db, &contents->prepared[LIST_OLDEST], statements[LIST_OLDEST],
                     DB_VALUES(DB_INT(contents->started_at)), consider_dropping, &dropping, err);
    autostrv struct strv files = dropping.files;
    contents->exhausted = contents->total > target;
    if (result < 0 || (result = database_exec(db, "PRAGMA incremental_vacuum", err)) < 0 ||
        (result = contents_commit(contents, err)) < 0)
        return result;
    STRV_FOREACH (hash, &files) {
        autofree char *path = large_path(contents, hash);
        unlink(path);
    }
    return database_begin(db, err);
}

static bool disk_has_room(struct contents *contents, int64_t size)
{
    return free_space_claim(&contents->limits.space, (uint64_t)size + DISK_MARGIN, NULL) == 0;
}

/* Returns whether there is room, or -errno. It frees a tenth more, so that it is seldom needed. */
static int make_room(struct contents *contents, int64_t size, struct error *err)
{
    int64_t most = contents->limits.max_size;
    while (size <= most) {
        bool disk_is_low = !disk_has_room(contents, size);
        if (!disk_is_low && contents->total + size <= most)
            return true;
        if (contents->exhausted)
            break;
        int64_t bound = disk_is_low ? contents->total : most;
        int result = drop_oldest(contents, bound - bound / 10 - size - 1, err);
        if (result < 0)
            return result;
    }
    return false;
}

/* Returns whether it is stored, or -errno. */
static int find(struct contents *contents, const char *hash, struct error *err)
{
    int64_t id = 0;
    int result = run(contents, FIND, DB_VALUES(DB_TEXT(hash)), &id, err);
    return result < 0 ? result : id != 0;
}

static int add_row(struct contents *contents, const char *hash, int64_t size, struct error *err)
{
    contents->total += size;
    contents->uncommitted += (size_t)size;
    return run(contents, ADD, DB_VALUES(DB_TEXT(hash), DB_INT(size)), NULL, err);
}

int contents_add(struct contents *contents, const void *data, size_t length,
                 char hash[CONTENT_HASH_SIZE], struct error *err)
{
    content_hash(data, length, hash);
    int result = find(contents, hash, err);
    if (result != 0 || (result = make_room(contents, (int64_t)length, err)) <= 0)
        return result;
    if ((result = add_row(contents, hash, (int64_t)length, err)) == 0)
        result = run(contents, ADD_SMALL, DB_VALUES(DB_BLOB(data, length)), NULL, err);
    return result < 0 ? result : 1;
}

/* Shares the file's blocks where the file system can. */
static bool copy(int from, int to, off_t size)
{
    if (ioctl(to, FICLONE, from) == 0)
        return ftruncate(to, size) == 0;
    for (off_t at = 0; at < size;)
        if (sendfile(to, from, &at, (size_t)(size - at)) <= 0)
            return false;
    return true;
}

/* It is the copy that is hashed, since the file may change meanwhile. */
static int add_copy(struct contents *contents, int fd, off_t size, char hash[CONTENT_HASH_SIZE],
                    struct error *err)
{
    autofree char *draft = large_path(contents, "draft");
    autoclose int to = open(draft, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (to < 0)
        return error_errno(err, "cannot create %s", draft);
    errno = 0;
    bool copied = copy(fd, to, size) && content_hash_file(to, hash) == 0;
    int result = copied                               ? find(contents, hash, err)
                 : errno == ENOSPC || errno == EDQUOT ? 0
                                                      : -ENODATA;
    if (!copied || result != 0) {
        unlink(draft);
        return result;
    }
    autofree char *path = large_path(contents, hash);
    if (rename(draft, path) < 0)
        return error_errno(err, "cannot create %s", path);
    return (result = add_row(contents, hash, size, err)) < 0 ? result : 1;
}

int contents_add_file(struct contents *contents, int fd, char hash[CONTENT_HASH_SIZE],
                      struct error *err)
{
    char data[SMALL_MAX + 1];
    ssize_t length = pread(fd, data, sizeof data, 0);
    if (length >= 0 && length <= (ssize_t)SMALL_MAX)
        return contents_add(contents, data, (size_t)length, hash, err);
    struct stat info;
    if (length < 0 || fstat(fd, &info) < 0 || info.st_size <= (off_t)SMALL_MAX)
        return -ENODATA;
    int result = make_room(contents, info.st_size, err);
    return result <= 0 ? result : add_copy(contents, fd, info.st_size, hash, err);
}

int contents_note_change(struct contents *contents, const char *hash, struct error *err)
{
    return run(contents, NOTE_CHANGE, DB_VALUES(DB_INT(contents->started_at), DB_TEXT(hash)), NULL,
               err);
}

bool contents_is_empty(const struct contents *contents)
{
    int64_t any = 0;
    return database_run(contents->store->db, NULL, "SELECT 1 FROM contents LIMIT 1", NULL, 0,
                        database_store_int, &any, NULL) == 0 &&
           !any;
}

int contents_prune(struct contents *contents, struct error *err)
{
    int result = drop_oldest(contents, contents->limits.max_size, err);
    if (result == 0)
        result = make_room(contents, 0, err);
    return result < 0 ? result : 0;
}

struct contents *contents_new(struct store *store, const struct contents_limits *limits)
{
    struct contents *contents = mem_alloc(sizeof *contents);
    contents->store = store;
    contents->limits = *limits;
    return contents;
}

void contents_free(struct contents *contents)
{
    if (!contents)
        return;
    for (int i = 0; i < STATEMENTS; i++)
        sqlite3_finalize(contents->prepared[i]);
    free(contents);
}

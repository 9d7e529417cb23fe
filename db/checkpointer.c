#include "db/checkpointer.h"

#include <errno.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "base/thread.h"
#include "base/units.h"

#define WAKE_EVERY 1000 /* pages */
/* The WAL is reset only once a checkpoint has caught up with it, which a busy writer can prevent
 * for ever. At this length the writer checkpoints the remainder itself. */
#define CATCH_UP_AT 8000
#define LENGTH_MAX  32768 /* pages, of 4 KiB */

struct checkpointer {
    sqlite3 *writer;
    sqlite3 *own;
    sqlite3 *reader;
    pthread_mutex_t lock; /* for those two */
    pthread_t thread;
    sem_t wake;
    atomic_bool stopping;
    int length;   /* of the log, at the writer's last commit */
    int woken_at; /* its length then */
};

/* Up to SQLite 3.51.2, a commit that resets the WAL just as another connection begins a checkpoint
 * can lose transactions (the WAL-reset bug). An open read prevents that, and blocks no writer: if
 * it uses the WAL, the WAL cannot be reset, and if not, no page can be checkpointed. */
static bool checkpoint(struct checkpointer *checkpointer)
{
    int length = 0;
    int moved = -1;
    if (database_exec(checkpointer->reader, "BEGIN; PRAGMA schema_version", NULL) == 0 &&
        sqlite3_wal_checkpoint_v2(checkpointer->own, "main", SQLITE_CHECKPOINT_PASSIVE, &length,
                                  &moved) != SQLITE_OK)
        moved = -1;
    database_exec(checkpointer->reader, "ROLLBACK", NULL);
    return moved == length;
}

bool checkpointer_run(struct checkpointer *checkpointer)
{
    pthread_mutex_lock(&checkpointer->lock);
    bool whole = checkpoint(checkpointer);
    pthread_mutex_unlock(&checkpointer->lock);
    return whole;
}

int checkpointer_check_length(struct checkpointer *checkpointer, struct error *err)
{
    if (checkpointer->length < LENGTH_MAX || checkpointer_run(checkpointer))
        return 0;
    return error_set(err, EBUSY,
                     "another program has been reading %s for so long that its -wal file has grown "
                     "to %s; end that program's query or transaction",
                     sqlite3_db_filename(checkpointer->writer, "main"),
                     units_size((uint64_t)checkpointer->length * 4 * KIB).text);
}

static void *run(void *context)
{
    struct checkpointer *checkpointer = context;
    while (sem_wait(&checkpointer->wake) < 0 || !checkpointer->stopping)
        checkpointer_run(checkpointer);
    return NULL;
}

static int on_commit(void *context, sqlite3 *db, const char *name, int pages)
{
    struct checkpointer *checkpointer = context;
    checkpointer->length = pages;
    if (pages < checkpointer->woken_at)
        checkpointer->woken_at = 0;
    if (pages - checkpointer->woken_at < WAKE_EVERY)
        return SQLITE_OK;
    checkpointer->woken_at = pages;
    if (pages < CATCH_UP_AT) {
        sem_post(&checkpointer->wake);
    } else if (pthread_mutex_trylock(&checkpointer->lock) == 0) {
        checkpoint(checkpointer);
        pthread_mutex_unlock(&checkpointer->lock);
    }
    return SQLITE_OK;
}

/* The read opens the WAL now, while that path is sure to be the writer's WAL. */
static int open_connection(const char *path, sqlite3 **db, struct error *err)
{
    if (sqlite3_open_v2(path, db, SQLITE_OPEN_READWRITE, NULL) != SQLITE_OK)
        return error_set(err, EIO, "cannot open %s: %s", path, sqlite3_errmsg(*db));
    sqlite3_db_config(*db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    return database_exec(*db, "PRAGMA schema_version", err);
}

struct checkpointer *checkpointer_start(sqlite3 *writer, struct error *err)
{
    autofree struct checkpointer *checkpointer = mem_alloc(sizeof *checkpointer);
    const char *path = sqlite3_db_filename(writer, "main");
    checkpointer->writer = writer;
    sem_init(&checkpointer->wake, 0, 0);
    pthread_mutex_init(&checkpointer->lock, NULL);
    int result = open_connection(path, &checkpointer->own, err);
    if (result == 0)
        result = open_connection(path, &checkpointer->reader, err);
    if (result == 0 && (errno = -thread_start(&checkpointer->thread, run, checkpointer)))
        result = error_errno(err, "cannot start the checkpoint thread");
    if (result < 0) {
        sqlite3_close(checkpointer->own);
        sqlite3_close(checkpointer->reader);
        return NULL;
    }
    sqlite3_wal_hook(writer, on_commit, checkpointer);
    return TAKE(checkpointer);
}

void checkpointer_stop(struct checkpointer *checkpointer)
{
    if (!checkpointer)
        return;
    sqlite3_wal_hook(checkpointer->writer, NULL, NULL);
    checkpointer->stopping = true;
    sem_post(&checkpointer->wake);
    pthread_join(checkpointer->thread, NULL);
    sqlite3_close(checkpointer->own);
    sqlite3_close(checkpointer->reader);
    pthread_mutex_destroy(&checkpointer->lock);
    sem_destroy(&checkpointer->wake);
    free(checkpointer);
}

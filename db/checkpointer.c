#include "db/checkpointer.h"

#include <errno.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "base/thread.h"

#define WAKE_EVERY 1000 /* pages */
/* The log starts over only once a checkpoint has caught up with it, which a writer that never
 * pauses can put off for ever. At this length the writer does the little that is left itself. */
#define CATCH_UP_AT 8000

struct checkpointer {
    sqlite3 *writer;
    sqlite3 *own;
    pthread_t thread;
    sem_t wake;
    atomic_bool stopping;
    int woken_at; /* the log's length then */
};

static void *run(void *context)
{
    struct checkpointer *checkpointer = context;
    while (sem_wait(&checkpointer->wake) < 0 || !checkpointer->stopping)
        sqlite3_exec(checkpointer->own, "PRAGMA wal_checkpoint(PASSIVE)", NULL, NULL, NULL);
    return NULL;
}

static int on_commit(void *context, sqlite3 *db, const char *name, int pages)
{
    struct checkpointer *checkpointer = context;
    if (pages < checkpointer->woken_at)
        checkpointer->woken_at = 0;
    if (pages - checkpointer->woken_at < WAKE_EVERY)
        return SQLITE_OK;
    checkpointer->woken_at = pages;
    if (pages >= CATCH_UP_AT)
        sqlite3_wal_checkpoint_v2(db, name, SQLITE_CHECKPOINT_PASSIVE, NULL, NULL);
    else
        sem_post(&checkpointer->wake);
    return SQLITE_OK;
}

struct checkpointer *checkpointer_start(sqlite3 *writer, struct error *err)
{
    autofree struct checkpointer *checkpointer = mem_alloc(sizeof *checkpointer);
    const char *path = sqlite3_db_filename(writer, "main");
    checkpointer->writer = writer;
    sem_init(&checkpointer->wake, 0, 0);
    int result = 0;
    if (sqlite3_open_v2(path, &checkpointer->own, SQLITE_OPEN_READWRITE, NULL) != SQLITE_OK)
        result = error_set(err, EIO, "cannot open %s: %s", path, sqlite3_errmsg(checkpointer->own));
    else if ((errno = -thread_start(&checkpointer->thread, run, checkpointer)))
        result = error_errno(err, "cannot start the checkpoint thread");
    if (result < 0) {
        sqlite3_close(checkpointer->own);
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
    sem_destroy(&checkpointer->wake);
    free(checkpointer);
}

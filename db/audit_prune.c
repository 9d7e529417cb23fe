#include "db/audit_prune.h"

#include <errno.h>
#include <unistd.h>

#include "base/clock.h"
#include "db/audit_format.h"
#include "db/audit_reserve.h"
#include "db/checkpointer.h"

#define BURST 0.002 /* seconds with the lock */
#define PAUSE 4000  /* microseconds without it: longer than the daemon's first two retries */

#define FAMILY "(SELECT ?1 UNION ALL SELECT id FROM runs WHERE parent_id = ?1)"
#define CUTOFF "strftime(" AUDIT_TIME ", 'now', printf('-%.3f seconds', ?1))"

enum step {
    SIZE,
    OLDEST,
    DROP_BREACHES,
    DROP_CHANGES,
    DROP_CONNECTIONS,
    DROP_EVENTS,
    DROP_RUNS,
    STEPS
};

static const char *const steps[STEPS] = {
    [SIZE] = "SELECT " DATABASE_BYTES_USED,
    [OLDEST] = "SELECT id FROM runs WHERE started_at < " CUTOFF " AND status <> 'running' "
               "AND NOT EXISTS (SELECT 1 FROM runs p WHERE p.id = runs.parent_id) "
               "ORDER BY started_at LIMIT 1",
    [DROP_BREACHES] = "DELETE FROM breaches WHERE run_id IN " FAMILY,
    [DROP_CHANGES] = "DELETE FROM changes WHERE run_id IN " FAMILY,
    [DROP_CONNECTIONS] = "DELETE FROM connections WHERE run_id IN " FAMILY,
    [DROP_EVENTS] = "DELETE FROM events WHERE run_id IN " FAMILY,
    [DROP_RUNS] = "DELETE FROM runs WHERE id IN " FAMILY,
};

/* A row without a run is deleted if it is past the age limit, or older than every run left. */
#define HORIZON                                                                                    \
    "max(iif(?1 > 0, " CUTOFF                                                                      \
    ", ''), iif(?2, coalesce((SELECT min(started_at) FROM runs), " AUDIT_NOW "), ''))"

static const char *const sweeps[] = {
    "DELETE FROM events WHERE id IN (SELECT id FROM (SELECT id, at FROM events "
    "WHERE run_id IS NULL ORDER BY id LIMIT 200) WHERE at < " HORIZON ")",
    "DELETE FROM sessions WHERE id IN (SELECT id FROM sessions WHERE ended_at < " HORIZON " "
    "AND NOT EXISTS (SELECT 1 FROM runs WHERE session_id = sessions.id) "
    "AND id NOT IN (SELECT session_id FROM resumable) LIMIT 200)",
};

struct pruner {
    sqlite3 *db;
    sqlite3_stmt *prepared[STEPS];
    const struct audit_bounds *bounds;
    struct checkpointer *checkpointer;
    bool disk_is_full; /* or nearly */
    bool was_too_large;
    int64_t deleted;
    struct error *err;
};

static int run(struct pruner *pruner, enum step step, struct database_value value, int64_t *answer)
{
    return database_run(pruner->db, &pruner->prepared[step], steps[step], &value, step != SIZE,
                        answer ? database_store_int : NULL, answer, pruner->err);
}

/* Pauses between transactions. On a full disk each reuses the WAL's space, so it stays short. */
static void pause_between_bursts(struct pruner *pruner)
{
    if (pruner->disk_is_full)
        checkpointer_run(pruner->checkpointer);
    usleep(PAUSE);
}

/* Returns 1 if there was one to delete. */
static int delete_oldest(struct pruner *pruner)
{
    const struct audit_bounds *bounds = pruner->bounds;
    int64_t size = 0;
    int64_t id = 0;
    int result = bounds->size ? run(pruner, SIZE, DB_NULL, &size) : 0;
    bool too_large = (uint64_t)size > bounds->size;
    pruner->was_too_large |= too_large;
    if (result == 0 && (too_large || bounds->age > 0))
        result = run(pruner, OLDEST, DB_REAL(too_large ? 0 : bounds->age), &id);
    for (int step = DROP_BREACHES; step < STEPS && id && result == 0; step++)
        result = run(pruner, step, DB_INT(id), NULL);
    pruner->deleted += id ? sqlite3_changes(pruner->db) : 0;
    return result < 0 ? result : id != 0;
}

/* Returns 1 if there is more to do. */
static int burst(struct pruner *pruner)
{
    int result = database_begin(pruner->db, pruner->err);
    if (result < 0)
        return result;
    double end = clock_now() + BURST;
    do
        result = delete_oldest(pruner);
    while (result > 0 && clock_now() < end);
    if (result >= 0 && database_exec(pruner->db, "COMMIT", pruner->err) < 0)
        return -EIO;
    return result;
}

static int sweep(struct pruner *pruner, const char *sql)
{
    int result;
    do {
        pause_between_bursts(pruner);
        result =
            database_run(pruner->db, NULL, sql,
                         DB_VALUES(DB_REAL(pruner->bounds->age), DB_INT(pruner->was_too_large)),
                         NULL, NULL, pruner->err);
    } while (result == 0 && sqlite3_changes(pruner->db) > 0);
    return result;
}

/* Gives free pages back to the file system. */
static int shrink(struct pruner *pruner)
{
    int result = 0;
    for (int64_t before = INT64_MAX, now = 0; result == 0; before = now) {
        result = database_run(pruner->db, NULL, "PRAGMA freelist_count", NULL, 0,
                              database_store_int, &now, pruner->err);
        if (result < 0 || now == 0 || now >= before)
            break;
        pause_between_bursts(pruner);
        result = database_exec(pruner->db, "PRAGMA incremental_vacuum(128)", pruner->err);
    }
    checkpointer_run(pruner->checkpointer);
    return result;
}

static int open_database(struct pruner *pruner, const char *path)
{
    /* Check by reading first: opening to write would migrate the file under a running daemon. */
    int result = database_open(path, &audit_format, DATABASE_READ, &pruner->db, pruner->err);
    sqlite3_close(TAKE(pruner->db));
    if (result == 0 || result == -ENOENT)
        result = database_open(path, &audit_format, DATABASE_WRITE, &pruner->db, pruner->err);
    /* Zeroing a page would use a page of the WAL. shrink() overwrites or truncates each one. */
    if (result == 0 && pruner->disk_is_full)
        result = database_exec(pruner->db, "PRAGMA secure_delete = FAST", pruner->err);
    if (result == 0 && !(pruner->checkpointer = checkpointer_start(pruner->db, pruner->err)))
        return -EIO;
    return result;
}

int64_t audit_prune(const char *path, const struct audit_bounds *bounds, struct error *err)
{
    struct pruner pruner = {
        .bounds = bounds, .disk_is_full = audit_reserve_release(path), .err = err};
    int result = open_database(&pruner, path);
    for (int more = result == 0; more > 0; more = result = burst(&pruner))
        pause_between_bursts(&pruner);
    for (size_t i = 0; i < COUNT_OF(sweeps) && result == 0; i++)
        result = sweep(&pruner, sweeps[i]);
    if (result == 0)
        result = shrink(&pruner);
    for (int i = 0; i < STEPS; i++)
        sqlite3_finalize(pruner.prepared[i]);
    checkpointer_stop(pruner.checkpointer);
    sqlite3_close(pruner.db);
    if (pruner.disk_is_full)
        audit_reserve_make(path);
    return result < 0 ? result : pruner.deleted;
}

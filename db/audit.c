#include "db/audit.h"

#include <errno.h>
#include <time.h>

#include "base/free_space.h"
#include "base/list.h"
#include "base/log.h"
#include "base/timer.h"
#include "db/audit_file.h"
#include "db/audit_format.h"

/* Milliseconds that a write waits for the lock, unless the previous wait timed out. */
#define LOCK_WAIT         100
#define PENDING_MAX       1024       /* past this, each new one evicts another */
#define FREEING_INPUT_MAX (16 * KIB) /* of a call that is recorded in spite of min_free */
#define RUN_OVERHEAD      (64 * KIB) /* roughly what a run adds to the WAL besides its text */
/* SQL for a time that is given as a parameter, by now(). */
#define GIVEN_TIME "strftime(" AUDIT_TIME ", ? / 1000.0, 'unixepoch')"
#define FIRST_TIME "strftime(" AUDIT_TIME ", ?1 / 1000.0, 'unixepoch')"

enum statement {
    BEGIN,
    COMMIT,
    ADD_SESSION,
    ADD_RESUMABLE,
    NAME_CLIENT,
    SET_HAS_FILES,
    END_SESSION,
    REOPEN_SESSION,
    DROP_RESUMABLE,
    START_RUN,
    FINISH_RUN,
    ADD_BREACH,
    ADD_EVENT,
    ADD_CONNECTION,
    /* One pending write runs these three statements, with the same values. */
    ADD_REFUSAL,
    ADD_REFUSED_RUN,
    ADD_REFUSED_EVENT,
    STATEMENTS
};

static const char *const statements[STATEMENTS] = {
    [BEGIN] = "BEGIN IMMEDIATE",
    [COMMIT] = "COMMIT",
    [ADD_SESSION] = "INSERT INTO sessions (uid, pid, client, profile, workspace, kept, started_at) "
                    "VALUES (?, ?, ?, ?, ?, ?, " AUDIT_NOW ")",
    [ADD_RESUMABLE] = "INSERT INTO resumable (session_id, token, daemon) VALUES (?, ?, ?)",
    [NAME_CLIENT] = "UPDATE sessions SET client = ?2 WHERE id = ?1",
    [SET_HAS_FILES] = "UPDATE resumable SET has_files = ?2 WHERE session_id = ?1",
    [END_SESSION] = "UPDATE sessions SET ended_at = " GIVEN_TIME " WHERE id = ?",
    [REOPEN_SESSION] = "UPDATE sessions SET ended_at = NULL WHERE id = ?",
    [DROP_RESUMABLE] = "DELETE FROM resumable WHERE session_id = ?",
    [START_RUN] = "INSERT INTO runs (session_id, parent_id, tool, input, input_bytes, arguments, "
                  "input_name, abridged, status, started_at) "
                  "VALUES (?, ?, ?, ?, ?, ?, ?, ?, 'running', " AUDIT_NOW ")",
    [FINISH_RUN] =
        "UPDATE runs SET status = ?, exit_code = ?, duration_ms = round(?, 3), "
        "cpu_ms = round(?, 3), peak_memory = ?, runtime = ?, enforcement = ?, error = ?, "
        "stdout = ?, stdout_bytes = ?, stderr = ?, stderr_bytes = ? WHERE id = ?",
    [ADD_BREACH] = "INSERT INTO breaches (run_id, kind, limit_value, observed, scope, source, "
                   "detail) VALUES (?, ?, ?, round(?, 3), ?, ?, ?)",
    [ADD_EVENT] = "INSERT INTO events (at, kind, session_id, run_id, detail) "
                  "VALUES (" GIVEN_TIME ", ?, ?, ?, ?)",
    [ADD_CONNECTION] = "INSERT INTO connections (run_id, host, port, address, outcome, sent, "
                       "received) SELECT id, ?2, ?3, ?4, ?5, ?6, ?7 FROM runs WHERE id = ?1",
    [ADD_REFUSAL] =
        "INSERT INTO sessions (uid, pid, client, profile, workspace, started_at, ended_at) "
        "SELECT ?3, ?4, ?5, ?6, ?7, " FIRST_TIME ", " FIRST_TIME " WHERE ?2 IS NULL",
    [ADD_REFUSED_RUN] =
        "INSERT INTO runs (started_at, session_id, parent_id, tool, input, input_bytes, "
        "arguments, input_name, abridged, status, error) VALUES (" FIRST_TIME ", "
        "coalesce(?2, last_insert_rowid()), ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16)",
    [ADD_REFUSED_EVENT] = "INSERT INTO events (at, kind, session_id, run_id, detail) "
                          "SELECT started_at, 'policy', session_id, id, error FROM runs "
                          "WHERE id = last_insert_rowid() AND status = 'denied'",
};

/* A write that has not been committed yet. It owns its texts. */
struct pending_write {
    TAILQ_ENTRY(pending_write) link;
    enum statement which;
    size_t count;
    struct database_value values[];
};

struct audit {
    struct audit_file file;
    sqlite3_stmt *prepared[STATEMENTS];
    struct free_space space;
    bool durable;
    TAILQ_HEAD(, pending_write) pending;
    size_t pending_count;
    bool overflowed;     /* since the queue was last written */
    struct timer *retry; /* runs only while writes are pending */
    unsigned retries;
};

static int run(struct audit *audit, enum statement which, const struct database_value *values,
               size_t count, struct error *err)
{
    int result = database_run(audit->file.db, &audit->prepared[which], statements[which], values,
                              count, NULL, NULL, err);
    sqlite3_busy_timeout(audit->file.db, result == -EBUSY ? 0 : LOCK_WAIT);
    return result;
}

static void forget_statements(struct audit *audit)
{
    for (int i = 0; i < STATEMENTS; i++)
        sqlite3_finalize(TAKE(audit->prepared[i]));
}

/* Call before each use of the database, which may have been deleted, or never opened. */
static int ensure_open(struct audit *audit, struct error *err)
{
    if (audit_file_in_place(&audit->file))
        return 0;
    if (audit->file.db)
        log_warning("%s was deleted or replaced; the audit goes on under that name",
                    audit->file.path);
    forget_statements(audit);
    audit_file_abandon(&audit->file);
    int result = audit_file_open(&audit->file, err);
    if (result < 0)
        return result;
    sqlite3_busy_timeout(audit->file.db, LOCK_WAIT);
    return audit_set_durable(audit, audit->durable, err);
}

/* The same, for a write that can be refused or deferred. At shutdown, none can be deferred. */
static int admit(struct audit *audit, struct error *err)
{
    int result = ensure_open(audit, err);
    return result < 0 || !audit->retry ? result
                                       : checkpointer_check_length(audit->file.checkpointer, err);
}

static int begin(struct audit *audit, struct error *err)
{
    return run(audit, BEGIN, NULL, 0, err);
}

/* Commits if `result` is a success, and otherwise rolls back. */
static int conclude(struct audit *audit, int result, struct error *err)
{
    if (result == 0)
        result = run(audit, COMMIT, NULL, 0, err);
    if (result < 0 && audit->file.db && !sqlite3_get_autocommit(audit->file.db))
        database_exec(audit->file.db, "ROLLBACK", NULL);
    return result;
}

static struct database_value now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return DB_INT((int64_t)time.tv_sec * 1000 + time.tv_nsec / 1000000);
}

static void drop_pending(struct audit *audit, struct pending_write *entry)
{
    TAILQ_REMOVE(&audit->pending, entry, link);
    audit->pending_count--;
    for (size_t i = 0; i < entry->count; i++)
        free((void *)entry->values[i].bytes);
    free(entry);
}

static void drop_all_pending(struct audit *audit)
{
    LIST_EACH_SAFE (struct pending_write, entry, &audit->pending)
        drop_pending(audit, entry);
    audit->overflowed = false;
    audit->retries = 0;
    if (audit->retry)
        timer_stop(audit->retry);
}

/* Events, connections and refusals are dropped first, since they are also in the daemon's log. */
static struct pending_write *first_to_drop(const struct audit *audit)
{
    LIST_EACH (struct pending_write, entry, &audit->pending)
        if (entry->which == ADD_EVENT || entry->which == ADD_CONNECTION ||
            entry->which == ADD_REFUSAL)
            return entry;
    return TAILQ_FIRST(&audit->pending);
}

static void make_room(struct audit *audit)
{
    if (!audit->overflowed)
        log_error("%d writes are waiting for the audit; until it can be written, the oldest are "
                  "lost, events first",
                  PENDING_MAX);
    audit->overflowed = true;
    drop_pending(audit, first_to_drop(audit));
}

static void queue_write(struct audit *audit, enum statement which,
                        const struct database_value *values, size_t count)
{
    if (audit->pending_count == PENDING_MAX)
        make_room(audit);
    struct pending_write *entry = mem_alloc(sizeof *entry + count * sizeof *values);
    entry->which = which;
    entry->count = count;
    for (size_t i = 0; i < count; i++) {
        entry->values[i] = values[i];
        entry->values[i].bytes = values[i].bytes && values[i].integer >= 0
                                     ? mem_copy(values[i].bytes, (size_t)values[i].integer)
                                     : mem_strdup(values[i].bytes);
    }
    TAILQ_INSERT_TAIL(&audit->pending, entry, link);
    audit->pending_count++;
}

static int run_pending(struct audit *audit, const struct pending_write *entry, struct error *err)
{
    int last = entry->which == ADD_REFUSAL ? ADD_REFUSED_EVENT : (int)entry->which;
    int result = 0;
    for (int which = (int)entry->which; which <= last && result == 0; which++)
        result = run(audit, which, entry->values, entry->count, err);
    return result;
}

static void retry_later(struct audit *audit)
{
    if (audit->retry && !timer_running(audit->retry))
        timer_start(audit->retry, timer_backoff(++audit->retries));
}

/* Writes all or none. Refusals stay queued while the disk is low, or they would fill it. */
static int flush_pending(struct audit *audit, struct error *err)
{
    if (!audit->pending_count)
        return 0;
    bool all = !audit->retry || free_space_claim(&audit->space, 0, NULL) == 0;
    int result = admit(audit, err);
    if (result == 0)
        result = begin(audit, err);
    LIST_EACH (struct pending_write, entry, &audit->pending)
        if (result == 0 && (all || entry->which != ADD_REFUSAL))
            result = run_pending(audit, entry, err);
    result = conclude(audit, result, err);
    LIST_EACH_SAFE (struct pending_write, entry, &audit->pending)
        if (result == 0 && (all || entry->which != ADD_REFUSAL))
            drop_pending(audit, entry);
    if (audit->pending_count)
        retry_later(audit);
    else
        drop_all_pending(audit);
    return result;
}

static void on_retry(void *audit)
{
    flush_pending(audit, NULL);
}

struct audit *audit_open(struct event_base *loop, const char *folder, const char *instance,
                         struct error *err)
{
    struct audit *audit = mem_alloc(sizeof *audit);
    TAILQ_INIT(&audit->pending);
    audit->retry = timer_new(loop, on_retry, audit);
    audit_file_init(&audit->file, folder, instance);
    audit->space.folder = audit->file.folder;
    int result = ensure_open(audit, err);
    if (result == -ENOSPC) {
        log_warning("calls are refused until the audit can be written: its disk is full");
    } else if (result < 0) {
        audit_close(audit);
        return NULL;
    }
    return audit;
}

void audit_stop_retrying(struct audit *audit)
{
    timer_free(TAKE(audit->retry));
}

void audit_close(struct audit *audit)
{
    if (!audit)
        return;
    struct error err;
    audit_stop_retrying(audit);
    if (flush_pending(audit, &err) < 0)
        log_error("%zu writes to the audit are lost: %s", audit->pending_count, err.text);
    drop_all_pending(audit);
    forget_statements(audit);
    audit_file_free(&audit->file);
    free(audit);
}

int audit_set_durable(struct audit *audit, bool durable, struct error *err)
{
    audit->durable = durable;
    if (!audit->file.db)
        return 0;
    return database_exec(
        audit->file.db, durable ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL", err);
}

void audit_set_min_free(struct audit *audit, uint64_t bytes, bool is_default)
{
    audit->space = (struct free_space){
        .folder = audit->file.folder, .min_free = bytes, .is_default = is_default};
}

int64_t audit_open_session(struct audit *audit, const struct audit_session *session,
                           struct error *err)
{
    int result = admit(audit, err);
    if (result < 0)
        return result;
    result = begin(audit, err);
    if (result == 0)
        result = run(audit, ADD_SESSION,
                     DB_VALUES(DB_INT(session->uid), DB_INT(session->pid), DB_TEXT(session->client),
                               DB_TEXT(session->profile), DB_TEXT(session->workspace),
                               DB_TEXT(session->kept)),
                     err);
    int64_t id = sqlite3_last_insert_rowid(audit->file.db);
    if (result == 0)
        result =
            run(audit, ADD_RESUMABLE,
                DB_VALUES(DB_INT(id), DB_TEXT(session->token), DB_TEXT(audit->file.instance)), err);
    result = conclude(audit, result, err);
    return result < 0 ? result : id;
}

int64_t audit_start_run(struct audit *audit, const struct audit_start *start, struct error *err)
{
    int result = free_space_claim(&audit->space, RUN_OVERHEAD + start->input.length, err);
    if (result < 0 && !(start->may_free_space && start->input.length <= FREEING_INPUT_MAX))
        return result;
    flush_pending(audit, NULL);
    if ((result = admit(audit, err)) < 0)
        return result;
    result = run(audit, START_RUN,
                 DB_VALUES(DB_INT(start->session), DB_ID(start->parent), DB_TEXT(start->tool),
                           DB_BYTES(start->input.text, start->input.length),
                           DB_INT(start->input.full_length), DB_TEXT(start->arguments),
                           DB_TEXT(start->input_name), DB_INT(start->abridged)),
                 err);
    return result < 0 ? result : sqlite3_last_insert_rowid(audit->file.db);
}

/* An INTEGER column stores a whole real as an integer. */
static struct database_value measured(double value)
{
    return value < 0 ? DB_NULL : DB_REAL(value);
}

int audit_finish_run(struct audit *audit, int64_t id, const struct audit_outcome *outcome,
                     struct error *err)
{
    const struct database_value columns[] = {
        DB_TEXT(outcome->status),
        measured(outcome->exit_code),
        measured(outcome->duration_ms),
        measured(outcome->cpu_ms),
        measured((double)outcome->peak_memory),
        DB_TEXT(outcome->runtime),
        DB_TEXT(outcome->enforcement),
        DB_TEXT(outcome->error),
        DB_BYTES(outcome->out.text, outcome->out.length),
        DB_INT(outcome->out.full_length),
        DB_BYTES(outcome->err.text, outcome->err.length),
        DB_INT(outcome->err.full_length),
        DB_INT(id),
    };
    free_space_note(&audit->space, outcome->out.length + outcome->err.length);
    flush_pending(audit, NULL);
    int result = ensure_open(audit, err);
    if (result == 0)
        result = begin(audit, err);
    if (result == 0)
        result = run(audit, FINISH_RUN, columns, COUNT_OF(columns), err);
    for (size_t i = 0; i < outcome->breach_count && result == 0; i++) {
        const struct audit_breach *breach = &outcome->breaches[i];
        result = run(audit, ADD_BREACH,
                     DB_VALUES(DB_INT(id), DB_TEXT(breach->kind), measured(breach->limit),
                               measured(breach->observed), DB_TEXT(breach->scope),
                               DB_TEXT(breach->source), DB_TEXT(breach->detail)),
                     err);
    }
    return conclude(audit, result, err);
}

void audit_add_refusal(struct audit *audit, const struct audit_session *session,
                       const struct audit_start *start, const char *status, const char *error)
{
    queue_write(audit, ADD_REFUSAL,
                DB_VALUES(now(), DB_ID(start->session), DB_INT(session->uid), DB_INT(session->pid),
                          DB_TEXT(session->client), DB_TEXT(session->profile),
                          DB_TEXT(session->workspace), DB_ID(start->parent), DB_TEXT(start->tool),
                          DB_BYTES(start->input.text, start->input.length),
                          DB_INT(start->input.full_length), DB_TEXT(start->arguments),
                          DB_TEXT(start->input_name), DB_INT(start->abridged), DB_TEXT(status),
                          DB_TEXT(error)));
    retry_later(audit);
}

void audit_add_connection(struct audit *audit, int64_t id,
                          const struct audit_connection *connection)
{
    queue_write(audit, ADD_CONNECTION,
                DB_VALUES(DB_INT(id), DB_TEXT(connection->host), DB_ID(connection->port),
                          DB_TEXT(connection->address), DB_TEXT(connection->outcome),
                          DB_INT(connection->sent), DB_INT(connection->received)));
    retry_later(audit);
}

int audit_add_event(struct audit *audit, const char *kind, int64_t session, int64_t id,
                    const char *detail, struct error *err)
{
    queue_write(audit, ADD_EVENT,
                DB_VALUES(now(), DB_TEXT(kind), DB_ID(session), DB_ID(id), DB_TEXT(detail)));
    return flush_pending(audit, err);
}

int audit_name_client(struct audit *audit, int64_t session, const char *client, struct error *err)
{
    queue_write(audit, NAME_CLIENT, DB_VALUES(DB_INT(session), DB_TEXT(client)));
    return flush_pending(audit, err);
}

int audit_set_has_files(struct audit *audit, int64_t session, bool has_files, struct error *err)
{
    queue_write(audit, SET_HAS_FILES, DB_VALUES(DB_INT(session), DB_INT(has_files)));
    return flush_pending(audit, err);
}

int audit_end_session(struct audit *audit, int64_t session, bool resumable, struct error *err)
{
    queue_write(audit, END_SESSION, DB_VALUES(now(), DB_INT(session)));
    if (!resumable)
        queue_write(audit, DROP_RESUMABLE, DB_VALUES(DB_INT(session)));
    return flush_pending(audit, err);
}

struct resumed {
    int64_t session;
    bool has_files;
};

static int store_resumed(void *context, sqlite3_stmt *row)
{
    *(struct resumed *)context =
        (struct resumed){sqlite3_column_int64(row, 0), sqlite3_column_int(row, 1)};
    return 0;
}

int64_t audit_resume_session(struct audit *audit, const char *token, uid_t uid, bool *has_files,
                             struct error *err)
{
    struct resumed found = {0};
    int result = ensure_open(audit, err);
    if (result == 0)
        result =
            database_run(audit->file.db, NULL,
                         "SELECT id, has_files FROM resumable JOIN sessions ON id = session_id "
                         "WHERE token = ? AND uid = ? AND daemon = ? AND ended_at IS NOT NULL",
                         DB_VALUES(DB_TEXT(token), DB_INT(uid), DB_TEXT(audit->file.instance)),
                         store_resumed, &found, err);
    if (result == 0 && found.session)
        result = run(audit, REOPEN_SESSION, DB_VALUES(DB_INT(found.session)), err);
    *has_files = found.has_files;
    return result < 0 ? result : found.session;
}

struct expiry {
    struct audit *audit;
    bool (*expired)(void *context, int64_t session, pid_t pid, double age);
    void *context;
    int left;
    struct error *err;
};

static int consider_expiry(void *context, sqlite3_stmt *row)
{
    struct expiry *expiry = context;
    int64_t session = sqlite3_column_int64(row, 0);
    if (expiry->expired(expiry->context, session, sqlite3_column_int(row, 1),
                        sqlite3_column_double(row, 2)))
        return run(expiry->audit, DROP_RESUMABLE, DB_VALUES(DB_INT(session)), expiry->err);
    expiry->left++;
    return 0;
}

int audit_expire_sessions(struct audit *audit,
                          bool (*expired)(void *context, int64_t session, pid_t pid, double age),
                          void *context, struct error *err)
{
    struct expiry expiry = {audit, expired, context, 0, err};
    int result = ensure_open(audit, err);
    if (result == 0)
        result = database_run(audit->file.db, NULL,
                              "SELECT id, pid, (julianday('now') - julianday(ended_at)) * 86400 "
                              "FROM resumable CROSS JOIN sessions ON id = session_id "
                              "WHERE ended_at IS NOT NULL",
                              NULL, 0, consider_expiry, &expiry, err);
    return result < 0 ? result : expiry.left;
}

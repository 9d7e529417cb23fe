#include "db/audit.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "base/list.h"
#include "base/log.h"
#include "base/timer.h"
#include "db/audit_format.h"
#include "db/checkpointer.h"

/* Milliseconds that a write waits for somebody else's, unless the last one waited in vain. */
#define LOCK_WAIT 100
#define NOTES_MAX 1024 /* past which one is lost for each that is added */
/* SQL for a time that is given as a parameter, by now(). */
#define GIVEN_TIME "strftime(" AUDIT_TIME ", ? / 1000.0, 'unixepoch')"

enum statement {
    BEGIN,
    COMMIT,
    ADD_SESSION,
    ADD_RESUMABLE,
    NAME_CLIENT,
    NOTE_FILES,
    END_SESSION,
    REOPEN_SESSION,
    DROP_RESUMABLE,
    START_RUN,
    FINISH_RUN,
    ADD_BREACH,
    ADD_EVENT,
    STATEMENTS
};

static const char *const statements[STATEMENTS] = {
    [BEGIN] = "BEGIN IMMEDIATE",
    [COMMIT] = "COMMIT",
    [ADD_SESSION] = "INSERT INTO sessions (uid, pid, client, profile, workspace, started_at) "
                    "VALUES (?, ?, ?, ?, ?, " AUDIT_NOW ")",
    [ADD_RESUMABLE] = "INSERT INTO resumable (session_id, token, daemon) VALUES (?, ?, ?)",
    [NAME_CLIENT] = "UPDATE sessions SET client = ?2 WHERE id = ?1",
    [NOTE_FILES] = "UPDATE resumable SET has_files = ?2 WHERE session_id = ?1",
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
};

/* A write that is still to be made. Its texts are its own. */
struct note {
    TAILQ_ENTRY(note) link;
    enum statement which;
    size_t count;
    struct database_value values[];
};

struct audit {
    sqlite3 *db;
    sqlite3_stmt *prepared[STATEMENTS];
    struct checkpointer *checkpointer;
    char *instance;
    int folder; /* with a shared lock, which tells other daemons that we are here */
    TAILQ_HEAD(, note) notes;
    size_t note_count;
    bool overflowed;     /* since the notes were last written */
    struct timer *retry; /* runs only while there are notes */
    unsigned retries;
};

static int run(struct audit *audit, enum statement which, const struct database_value *values,
               size_t count, struct error *err)
{
    int result = database_run(audit->db, &audit->prepared[which], statements[which], values, count,
                              NULL, NULL, err);
    sqlite3_busy_timeout(audit->db, result == -EBUSY ? 0 : LOCK_WAIT);
    return result;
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
    if (result < 0 && !sqlite3_get_autocommit(audit->db))
        database_exec(audit->db, "ROLLBACK", NULL);
    return result;
}

static struct database_value now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return DB_INT((int64_t)time.tv_sec * 1000 + time.tv_nsec / 1000000);
}

static void drop_note(struct audit *audit, struct note *note)
{
    TAILQ_REMOVE(&audit->notes, note, link);
    audit->note_count--;
    for (size_t i = 0; i < note->count; i++)
        free((void *)note->values[i].bytes);
    free(note);
}

static void drop_notes(struct audit *audit)
{
    LIST_EACH_SAFE (struct note, note, &audit->notes)
        drop_note(audit, note);
    audit->overflowed = false;
    audit->retries = 0;
    if (audit->retry)
        timer_stop(audit->retry);
}

/* An event is in the log as well, which the others are not. */
static struct note *most_dispensable(const struct audit *audit)
{
    LIST_EACH (struct note, note, &audit->notes)
        if (note->which == ADD_EVENT)
            return note;
    return TAILQ_FIRST(&audit->notes);
}

static void make_room(struct audit *audit)
{
    if (!audit->overflowed)
        log_error("%d writes are waiting for the audit; until it can be written, the oldest are "
                  "lost, events first",
                  NOTES_MAX);
    audit->overflowed = true;
    drop_note(audit, most_dispensable(audit));
}

/* Any text among the values must be a C string. */
static void add_note(struct audit *audit, enum statement which, const struct database_value *values,
                     size_t count)
{
    if (audit->note_count == NOTES_MAX)
        make_room(audit);
    struct note *note = mem_alloc(sizeof *note + count * sizeof *values);
    note->which = which;
    note->count = count;
    for (size_t i = 0; i < count; i++) {
        note->values[i] = values[i];
        note->values[i].bytes = mem_strdup(values[i].bytes);
    }
    TAILQ_INSERT_TAIL(&audit->notes, note, link);
    audit->note_count++;
}

/* All of them, or none. */
static int write_notes(struct audit *audit, struct error *err)
{
    if (!audit->note_count)
        return 0;
    int result = begin(audit, err);
    LIST_EACH (struct note, note, &audit->notes)
        if (result == 0)
            result = run(audit, note->which, note->values, note->count, err);
    if ((result = conclude(audit, result, err)) == 0)
        drop_notes(audit);
    else if (audit->retry && !timer_running(audit->retry))
        timer_start(audit->retry, timer_backoff(++audit->retries));
    return result;
}

static void on_retry(void *audit)
{
    write_notes(audit, NULL);
}

static int recover(struct audit *audit, bool alone, struct error *err)
{
    static const char *const steps[] = {
        "UPDATE runs SET status = 'interrupted', error = 'The daemon died during this run' "
        "WHERE status = 'running' AND session_id NOT IN "
        "(SELECT session_id FROM resumable WHERE daemon <> ?1 AND NOT ?2)",
        "UPDATE sessions SET ended_at = " AUDIT_NOW " WHERE ended_at IS NULL AND id IN "
        "(SELECT session_id FROM resumable WHERE daemon = ?1 OR ?2)",
    };
    int result = 0;
    for (size_t i = 0; i < COUNT_OF(steps) && result == 0; i++)
        result = database_run(audit->db, NULL, steps[i],
                              DB_VALUES(DB_TEXT(audit->instance), DB_INT(alone)), NULL, NULL, err);
    return result;
}

struct audit *audit_open(struct event_base *loop, const char *folder, const char *instance,
                         struct error *err)
{
    autofree char *path = mem_printf("%s/" AUDIT_FILE, folder);
    struct audit *audit = mem_alloc(sizeof *audit);
    TAILQ_INIT(&audit->notes);
    audit->retry = timer_new(loop, on_retry, audit);
    audit->instance = mem_strdup(instance);
    audit->folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool alone = flock(audit->folder, LOCK_EX | LOCK_NB) == 0;
    if (database_open(path, &audit_format, DATABASE_WRITE, &audit->db, err) < 0 ||
        database_exec(audit->db, "PRAGMA journal_size_limit = 33554432", err) < 0 ||
        recover(audit, alone, err) < 0 ||
        !(audit->checkpointer = checkpointer_start(audit->db, err))) {
        audit_close(audit);
        return NULL;
    }
    flock(audit->folder, LOCK_SH);
    sqlite3_busy_timeout(audit->db, LOCK_WAIT);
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
    if (write_notes(audit, &err) < 0)
        log_error("%zu writes to the audit are lost: %s", audit->note_count, err.text);
    drop_notes(audit);
    checkpointer_stop(audit->checkpointer);
    for (int i = 0; i < STATEMENTS; i++)
        sqlite3_finalize(audit->prepared[i]);
    sqlite3_close(audit->db);
    mem_close_at(&audit->folder);
    free(audit->instance);
    free(audit);
}

int audit_set_durable(struct audit *audit, bool durable, struct error *err)
{
    return database_exec(
        audit->db, durable ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL", err);
}

int64_t audit_open_session(struct audit *audit, const struct audit_session *session,
                           struct error *err)
{
    int result = begin(audit, err);
    if (result == 0)
        result = run(audit, ADD_SESSION,
                     DB_VALUES(DB_INT(session->uid), DB_INT(session->pid), DB_TEXT(session->client),
                               DB_TEXT(session->profile), DB_TEXT(session->workspace)),
                     err);
    int64_t id = sqlite3_last_insert_rowid(audit->db);
    if (result == 0)
        result = run(audit, ADD_RESUMABLE,
                     DB_VALUES(DB_INT(id), DB_TEXT(session->token), DB_TEXT(audit->instance)), err);
    result = conclude(audit, result, err);
    return result < 0 ? result : id;
}

int64_t audit_start_run(struct audit *audit, const struct audit_start *start, struct error *err)
{
    int result = run(audit, START_RUN,
                     DB_VALUES(DB_INT(start->session), DB_ID(start->parent), DB_TEXT(start->tool),
                               DB_BYTES(start->input.text, start->input.length),
                               DB_INT(start->input.full_length), DB_TEXT(start->arguments),
                               DB_TEXT(start->input_name), DB_INT(start->abridged)),
                     err);
    return result < 0 ? result : sqlite3_last_insert_rowid(audit->db);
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
    write_notes(audit, NULL);
    int result = begin(audit, err);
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

int audit_add_event(struct audit *audit, const char *kind, int64_t session, int64_t id,
                    const char *detail, struct error *err)
{
    add_note(audit, ADD_EVENT,
             DB_VALUES(now(), DB_TEXT(kind), DB_ID(session), DB_ID(id), DB_TEXT(detail)));
    return write_notes(audit, err);
}

int audit_name_client(struct audit *audit, int64_t session, const char *client, struct error *err)
{
    add_note(audit, NAME_CLIENT, DB_VALUES(DB_INT(session), DB_TEXT(client)));
    return write_notes(audit, err);
}

int audit_note_files(struct audit *audit, int64_t session, bool has_files, struct error *err)
{
    add_note(audit, NOTE_FILES, DB_VALUES(DB_INT(session), DB_INT(has_files)));
    return write_notes(audit, err);
}

int audit_end_session(struct audit *audit, int64_t session, bool resumable, struct error *err)
{
    add_note(audit, END_SESSION, DB_VALUES(now(), DB_INT(session)));
    if (!resumable)
        add_note(audit, DROP_RESUMABLE, DB_VALUES(DB_INT(session)));
    return write_notes(audit, err);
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
    int result =
        database_run(audit->db, NULL,
                     "SELECT id, has_files FROM resumable JOIN sessions ON id = session_id "
                     "WHERE token = ? AND uid = ? AND daemon = ? AND ended_at IS NOT NULL",
                     DB_VALUES(DB_TEXT(token), DB_INT(uid), DB_TEXT(audit->instance)),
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
    int result = database_run(audit->db, NULL,
                              "SELECT id, pid, (julianday('now') - julianday(ended_at)) * 86400 "
                              "FROM resumable CROSS JOIN sessions ON id = session_id "
                              "WHERE ended_at IS NOT NULL",
                              NULL, 0, consider_expiry, &expiry, err);
    return result < 0 ? result : expiry.left;
}

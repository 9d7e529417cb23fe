/* Writing the audit. These are called on the event loop: each is one short transaction, and none
 * waits for a lock beyond a moment. A commit waits for the disk only if the audit is durable, or if
 * the checkpoint thread has fallen far behind. Text must be valid UTF-8. */
#pragma once

#include <sys/types.h>

#include "db/database.h"

struct audit;
struct event_base;

struct audit_session {
    uid_t uid;
    pid_t pid;
    const char *client;
    const char *profile;
    const char *workspace; /* a host folder, with ":ro" if it is read-only; or NULL */
    const char *token;     /* with which its shim can resume it */
    const char *kept;      /* the name of its kept workspace, or NULL */
};

/* Text that may have been cut, with the length that it had before. */
struct audit_text {
    const char *text;
    size_t length;
    uint64_t full_length;
};

struct audit_start {
    int64_t session;
    int64_t parent; /* 0: none */
    const char *tool;
    struct audit_text input;
    const char *input_name; /* the argument that it is; NULL if it is all of them, as JSON */
    const char *arguments;
    bool abridged; /* these two are cut or redacted */
    bool
        may_free_space; /* the call can delete files on this disk, so min_free does not refuse it */
};

struct audit_breach {
    const char *kind;
    double limit; /* negative: does not apply */
    double observed;
    const char *scope;
    const char *source;
    const char *detail;
};

struct audit_connection {
    const char *host; /* NULL if it was not a valid name */
    uint16_t port;
    const char *address; /* NULL if none was connected to, or refused */
    const char *outcome;
    uint64_t sent;
    uint64_t received;
};

/* A negative figure was not measured, and is stored as NULL. */
struct audit_outcome {
    const char *status;
    int exit_code;
    double duration_ms;
    double cpu_ms;
    int64_t peak_memory;
    const char *runtime;
    const char *enforcement;
    const char *error;
    struct audit_text out;
    struct audit_text err;
    const struct audit_breach *breaches;
    size_t breach_count;
};

/* Marks as interrupted the runs left by an earlier daemon of this `instance`, or by any daemon if
 * no other is using `folder` now. On a full disk it succeeds, and each write tries again. */
struct audit *audit_open(struct event_base *loop, const char *folder, const char *instance,
                         struct error *err);
/* Stops the retry timer, so that the loop can end. Pending writes get a last try at the close. */
void audit_stop_retrying(struct audit *audit);
void audit_close(struct audit *audit);
/* Whether each write waits for the disk, and so survives a loss of power. */
int audit_set_durable(struct audit *audit, bool durable, struct error *err);

/* audit_start_run() is refused while the disk has less free than this; see base/free_space.h. */
void audit_set_min_free(struct audit *audit, uint64_t bytes, bool is_default);

/* These two return the new row's id, or -errno. */
int64_t audit_open_session(struct audit *audit, const struct audit_session *session,
                           struct error *err);
int64_t audit_start_run(struct audit *audit, const struct audit_start *run, struct error *err);
int audit_finish_run(struct audit *audit, int64_t run, const struct audit_outcome *outcome,
                     struct error *err);

/* No caller waits for the next six. A write that fails is queued, and retried until it
 * succeeds. */
/* Records a call that was refused before it had a row. `session` is used if run->session is 0. */
void audit_add_refusal(struct audit *audit, const struct audit_session *session,
                       const struct audit_start *run, const char *status, const char *error);
/* It is committed with the next event. */
void audit_add_connection(struct audit *audit, int64_t run,
                          const struct audit_connection *connection);
int audit_add_event(struct audit *audit, const char *kind, int64_t session, int64_t run,
                    const char *detail, struct error *err);
int audit_name_client(struct audit *audit, int64_t session, const char *client, struct error *err);
/* Records whether the session has files that would be lost if the daemon died. */
int audit_set_has_files(struct audit *audit, int64_t session, bool has_files, struct error *err);
int audit_end_session(struct audit *audit, int64_t session, bool resumable, struct error *err);

/* Returns the session's id, 0 if that uid has none with that token, or -errno. */
int64_t audit_resume_session(struct audit *audit, const char *token, uid_t uid, bool *has_files,
                             struct error *err);

/* Visits each ended session that could still be resumed, with its shim's pid and the seconds since
 * it ended. The visitor returns true to let it expire. Returns how many are left, or -errno. */
int audit_expire_sessions(struct audit *audit,
                          bool (*expired)(void *context, int64_t session, pid_t pid, double age),
                          void *context, struct error *err);

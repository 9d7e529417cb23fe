/* One shim's life: who it is, its profile, its calls and its sandbox. A session outlives the
 * daemon's restart if its shim comes back with the token. */
#pragma once

#include "daemon/config/host_folder_check.h"

#define SESSION_STOPPED "sandboxd was stopped during this call"

struct session {
    TAILQ_ENTRY(session) link;
    struct daemon *daemon;
    int64_t id; /* 0 until its row could be written */
    char *token;
    struct identity identity;
    struct json *hello; /* what the shim said of itself: "env", "cwd", ... */
    char *client;
    struct profile *profile;
    char *withdrawn;            /* why it may not call, if a reload took its profile away */
    struct json *checked_roots; /* the workspace_roots that allowed its folder, if it has one */
    struct offload *host_folder_check;

    TAILQ_HEAD(, call) calls;
    struct executor *executor;
    struct strv notices; /* for the next result */
    struct strv told;    /* digests of those that are given only once */

    enum {
        SESSION_OPEN,
        SESSION_DRAINING,
        SESSION_PARKING,
        SESSION_OVER
    } state;
    bool resumable;
    struct timer *settle;
};

/* Opens a new session, or resumes the one that `hello` names. `folder` is NULL if it mounts none.
 */
struct session *session_open(struct daemon *daemon, const struct identity *identity,
                             const struct json *hello, const struct folder_verdict *folder,
                             struct strv *warnings, struct error *err);
/* Stops its calls, and frees it on a later turn of the loop. A resumable one saves its files. */
void session_close(struct session *session, bool resumable);
void session_reload(struct session *session);
/* Ends those of an earlier daemon that can no longer be resumed, and deletes old parked files that
 * are no session's. Returns the seconds after which to look again, or 0 if none is left. */
double session_expire_unresumed(struct daemon *daemon);

/* Writes the session's row if that has not been possible yet. */
int session_record(struct session *session, struct error *err);
/* Takes the name from MCP's clientInfo, the first time. */
void session_name_client(struct session *session, const struct json *info);
void session_notice(struct session *session, const char *format, ...) PRINTF(2, 3);
/* For a standing fault, which need not be in every result. */
void session_notice_once(struct session *session, const char *notice);
/* One of its calls has been freed. */
void session_note_call_end(struct session *session);
struct json *session_describe(const struct session *session);

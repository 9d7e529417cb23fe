/* One shim's session: who it is, its profile, its calls and its workspace. A session outlives the
 * daemon's restart if its shim comes back with the token. */
#pragma once

#include "daemon/call/call.h"
#include "daemon/config/host_folder_check.h"
#include "daemon/workspace/registry.h"

#define SESSION_STOPPED "sandboxd was stopped during this call"

/* The parts of the daemon that outlive sessions and serve their calls. Each module uses its own. */
struct services {
    struct approvals *approvals;
    struct retention *retention; /* NULL once the daemon is stopping */
    struct instances *instances; /* of upstream servers */
    struct codemode *codemode;
    struct knowledge *knowledge;
};

/* See keep_hint.h. */
struct ended_session {
    char client[17]; /* a digest of its uid, profile and client's name */
    double at;
};

/* All the daemon's sessions, and what a new one is given. */
struct sessions {
    TAILQ_HEAD(, session) all;
    struct env *env;
    struct registry *workspaces;
    const struct services *services;
    /* The idle timeout should start again. `calls` is the change in the number of open calls. */
    void (*activity)(void *context, int calls);
    /* A session has been freed. */
    void (*ended)(void *context);
    void *context;
    struct ended_session recently_ended[16];
    size_t ended_count;
};

struct session {
    TAILQ_ENTRY(session) link;
    struct sessions *sessions;
    struct env *env;
    const struct services *services;
    int64_t id; /* 0 until its row could be written */
    char *token;
    struct identity identity;
    struct client_hello *hello;
    char *client;
    struct profile *profile;
    char *withdrawn;            /* why it may not call, if a reload took its profile away */
    struct json *checked_rules; /* the settings that allowed its folders, if it has any */
    struct offload *folder_check;

    struct call_list calls;
    struct workspace *workspace;
    struct workspace_member member;
    struct strv notices; /* for the next result */
    struct strv told;    /* digests of the notices that are given only once */
    struct strv hosts;   /* that the user allowed for its throwaway workspace */

    enum {
        SESSION_OPEN,
        SESSION_DRAINING, /* closed, and waiting for its calls to finish */
        SESSION_PARKING,
        SESSION_ENDED, /* only its background processes are left, in a kept workspace */
    } state;
    bool is_server; /* see session_open_for_server() */
    bool resumable;
    bool has_called;
    struct timer *settle;
};

/* Opens a new session, or resumes the one that `hello` names. `folder` is NULL if it mounts none.
 */
struct session *session_open(struct sessions *sessions, const struct identity *identity,
                             const struct client_hello *hello, const struct folder_verdict *folder,
                             struct strv *warnings, struct error *err);
/* For a sandboxed MCP server. The hello needs a `keep`. No other kind of session can name or visit
 * that workspace, no policy judges its call, and a reload that changes its profile stops that. */
struct session *session_open_for_server(struct sessions *sessions, const struct identity *identity,
                                        const struct client_hello *hello,
                                        const struct folder_verdict *folder, struct error *err);
/* Stops its calls, and frees it on a later turn of the loop. A resumable one saves its files. In a
 * kept workspace its background processes go on, and it is freed after the last of them. */
void session_close(struct session *session, bool resumable);
void session_reload(struct session *session);

/* Writes the session's row if that has not been possible yet. */
int session_record(struct session *session, struct error *err);
/* Takes the name from MCP's clientInfo, the first time. */
void session_name_client(struct session *session, const struct json *info);
void session_notice(struct session *session, const char *format, ...) PRINTF(2, 3);
/* For a lasting problem, which need not be repeated in every result. */
void session_notice_once(struct session *session, const char *notice);
void session_add_call(struct session *session, struct call *call);
void session_remove_call(struct session *session, struct call *call);
struct json *session_describe(const struct session *session);

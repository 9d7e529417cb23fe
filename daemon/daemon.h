/* The daemon as a whole: what its parts share, and its start, reload, idling and stop. */
#pragma once

#include "base/list.h"
#include "daemon/config/reload.h"
#include "db/audit.h"
#include "pool/pool.h"

struct daemon {
    struct site site; /* with the event loop */
    char *socket_path;
    char *state_folder;
    struct config *config; /* replaced by a reload: keep no pointer into it across the loop */
    struct listener *listener;
    struct audit *audit;
    struct pool *pool;
    struct http *http;
    struct instances *instances; /* the upstream servers */
    struct work_queue *work_queue;
    sqlite3 *tool_index; /* these two are opened, and used, only by errands */
    sqlite3 *saved_tools;
    struct knowledge *knowledge;
    struct approvals *approvals;
    struct retention *retention; /* NULL once it is stopping */
    TAILQ_HEAD(, peer) peers;
    TAILQ_HEAD(, session) sessions;
    bool stopping;

    /* Private. */
    char *instance;
    struct error no_cgroups;
    struct systemd *systemd;
    struct reload *reload;
    struct warm_request **warm_requests; /* one for each profile */
    size_t warm_request_count;
    struct timer *idle;
    struct timer *quiet;
    struct timer *expiry;
    struct event *signals[3];
    size_t calls;
};

/* Takes the socket and opens everything. When it returns, clients can connect. */
struct daemon *daemon_new(struct error *err);
/* Serves until the daemon has been stopped and has cleared up, and frees it. */
void daemon_run(struct daemon *daemon);
/* With a bad config, the old one stays. `waiter` may be NULL. */
int daemon_reload(struct daemon *daemon, struct reload_waiter *waiter, struct error *err);
void daemon_stop(struct daemon *daemon);

/* Something happened that puts off the idle stop; `calls` is the change in calls under way. */
void daemon_note_activity(struct daemon *daemon, int calls);
/* A session has been freed. */
void daemon_note_session_end(struct daemon *daemon);
/* Writes to the log and to the audit's events. A session or run of 0 is none. */
int daemon_event(struct daemon *daemon, const char *kind, int64_t session, int64_t run,
                 const char *format, ...) PRINTF(5, 6);

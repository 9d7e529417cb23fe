#include "daemon/socket/shutdown.h"

#include <inttypes.h>

#include "base/timer.h"
#include "daemon/call/call.h"
#include "daemon/run/executor.h"
#include "daemon/workspace/lifecycle.h"

#define CHECK_INTERVAL 0.005 /* seconds */

struct shutdown {
    TAILQ_ENTRY(shutdown) link;
    struct daemon *daemon;
    struct timer *check;
    bool force;
    shutdown_done *done;
    void *context;
};

static TAILQ_HEAD(, shutdown) under_way = TAILQ_HEAD_INITIALIZER(under_way);

static void release(struct shutdown *shutdown)
{
    TAILQ_REMOVE(&under_way, shutdown, link);
    timer_free(shutdown->check);
    free(shutdown);
}

static void thaw_sessions(struct daemon *daemon)
{
    LIST_EACH (struct session, session, &daemon->sessions)
        if (session->state == SESSION_OPEN)
            workspace_thaw(executor_workspace(session->executor));
}

/* Takes the session's next step, and returns whether it has taken the last. */
static bool save_session(struct session *session)
{
    struct workspace *workspace = executor_workspace(session->executor);
    if (workspace_freeze(workspace))
        call_stop_all(session, STATUS_INTERRUPTED, SESSION_STOPPED);
    return !executor_is_running(session->executor) && workspace_save(workspace);
}

static bool save_sessions(struct daemon *daemon)
{
    bool finished = true;
    LIST_EACH (struct session, session, &daemon->sessions)
        if (session->state == SESSION_OPEN && !save_session(session))
            finished = false;
    return finished;
}

/* Returns whether a workspace that is still whole could not be saved. */
static bool list_losses(struct daemon *daemon, struct strv *losses)
{
    bool any_unsaved = false;
    LIST_EACH (struct session, session, &daemon->sessions) {
        bool unsaved = false;
        const char *problem =
            workspace_save_problem(executor_workspace(session->executor), &unsaved);
        if (problem && session->state == SESSION_OPEN)
            strv_printf(losses, "session %" PRId64 ": %s", session->id, problem);
        any_unsaved |= unsaved && session->state == SESSION_OPEN;
    }
    return any_unsaved;
}

/* Everybody who has asked for a stop gets the same answer. */
static void answer_all(const struct strv *losses, const char *refusal)
{
    autojson struct json *rows = json_new_array();
    STRV_FOREACH (loss, losses)
        json_append(rows, json_new_string(loss));
    for (struct shutdown *shutdown; (shutdown = TAILQ_FIRST(&under_way));) {
        struct shutdown was = *shutdown;
        release(shutdown);
        was.done(was.context, rows, refusal);
    }
}

static void on_check(void *context)
{
    struct shutdown *shutdown = context;
    struct daemon *daemon = shutdown->daemon;
    autostrv struct strv losses = {0};
    if (daemon->stopping) {
        answer_all(&losses, "a signal is stopping the daemon; its log says what it could not save");
    } else if (!save_sessions(daemon)) {
        timer_start(shutdown->check, CHECK_INTERVAL);
    } else if (list_losses(daemon, &losses) && !shutdown->force) {
        autofree char *causes = strv_join(&losses, "; ");
        autofree char *refusal = mem_printf(
            "the daemon keeps running, because a stop would lose files. Mend the cause and try "
            "again, or give them up with `sandboxctl stop --force`: %s",
            causes);
        answer_all(&losses, refusal);
        thaw_sessions(daemon);
    } else {
        answer_all(&losses, NULL);
        daemon_stop(daemon);
    }
}

void shutdown_start(struct daemon *daemon, bool force, shutdown_done *done, void *context)
{
    struct shutdown *shutdown = mem_alloc(sizeof *shutdown);
    *shutdown = (struct shutdown){
        .daemon = daemon,
        .check = timer_new(daemon->site.loop, on_check, shutdown),
        .force = force,
        .done = done,
        .context = context,
    };
    TAILQ_INSERT_TAIL(&under_way, shutdown, link);
    timer_start(shutdown->check, 0);
}

void shutdown_cancel(const void *context)
{
    LIST_EACH (struct shutdown, shutdown, &under_way) {
        if (shutdown->context != context)
            continue;
        struct daemon *daemon = shutdown->daemon;
        release(shutdown);
        if (TAILQ_EMPTY(&under_way))
            thaw_sessions(daemon);
        return;
    }
}

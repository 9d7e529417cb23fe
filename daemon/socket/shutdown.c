#include "daemon/socket/shutdown.h"

#include <inttypes.h>

#include "base/timer.h"
#include "daemon/workspace/lifecycle.h"
#include "daemon/workspace/storage.h"

#define CHECK_INTERVAL 0.005 /* seconds */

struct shutdown {
    TAILQ_ENTRY(shutdown) link;
    struct shutdown_request request;
    struct timer *check;
};

static TAILQ_HEAD(, shutdown) under_way = TAILQ_HEAD_INITIALIZER(under_way);

static void release(struct shutdown *shutdown)
{
    TAILQ_REMOVE(&under_way, shutdown, link);
    timer_free(shutdown->check);
    free(shutdown);
}

static void thaw_sessions(struct sessions *sessions)
{
    LIST_EACH (struct workspace, workspace, &sessions->workspaces->all) {
        workspace->storage->is_ending = false;
        if (!workspace->closing)
            lifecycle_thaw(workspace->lifecycle);
    }
}

/* Takes the next step in saving the session's workspace. Returns whether it is done. */
static bool save_session(struct session *session, bool force)
{
    struct lifecycle *lifecycle = session->workspace->lifecycle;
    session->workspace->storage->is_ending |= force;
    if (lifecycle_freeze(lifecycle))
        LIST_EACH (struct session, member, &session->sessions->all)
            if (member->workspace == session->workspace)
                call_stop_all(&member->calls, STATUS_INTERRUPTED, SESSION_STOPPED);
    const struct queue *queue = &session->workspace->queue;
    return !queue->running_count && !queue->long_lived_count && lifecycle_save(lifecycle);
}

static bool save_sessions(struct sessions *sessions, bool force)
{
    bool finished = true;
    LIST_EACH (struct session, session, &sessions->all)
        if (session->state == SESSION_OPEN && !save_session(session, force))
            finished = false;
    return finished;
}

/* Returns whether a workspace that is still whole could not be saved. */
static bool list_losses(struct sessions *sessions, struct strv *losses)
{
    bool any_unsaved = false;
    LIST_EACH (struct session, session, &sessions->all) {
        bool unsaved = false;
        const char *problem = lifecycle_save_problem(session->workspace->lifecycle, &unsaved);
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
        struct shutdown_request was = shutdown->request;
        release(shutdown);
        was.done(was.context, rows, refusal);
    }
}

static void on_check(void *context)
{
    struct shutdown *shutdown = context;
    struct shutdown_request request = shutdown->request; /* answer_all() frees `shutdown` */
    struct sessions *sessions = request.sessions;
    autostrv struct strv losses = {0};
    if (sessions->env->stopping) {
        answer_all(&losses, "a signal is stopping the daemon; its log says what it could not save");
    } else if (!save_sessions(sessions, request.force)) {
        timer_start(shutdown->check, CHECK_INTERVAL);
    } else if (list_losses(sessions, &losses) && !request.force) {
        autofree char *causes = strv_join(&losses, "; ");
        autofree char *refusal = mem_printf(
            "the daemon keeps running, because a stop would lose files. Mend the cause and try "
            "again, or risk them with `sandboxctl stop --force`: %s",
            causes);
        thaw_sessions(sessions);
        answer_all(&losses, refusal);
    } else {
        answer_all(&losses, NULL);
        request.stop(request.stop_context);
    }
}

void shutdown_start(const struct shutdown_request *request)
{
    struct shutdown *shutdown = mem_alloc(sizeof *shutdown);
    shutdown->request = *request;
    shutdown->check = timer_new(request->sessions->env->loop, on_check, shutdown);
    TAILQ_INSERT_TAIL(&under_way, shutdown, link);
    timer_start(shutdown->check, 0);
}

void shutdown_cancel(const void *context)
{
    LIST_EACH (struct shutdown, shutdown, &under_way) {
        if (shutdown->request.context != context)
            continue;
        struct sessions *sessions = shutdown->request.sessions;
        release(shutdown);
        if (TAILQ_EMPTY(&under_way))
            thaw_sessions(sessions);
        return;
    }
}

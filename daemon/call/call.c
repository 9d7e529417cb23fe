#include "daemon/call/call.h"

#include "base/clock.h"
#include "base/timer.h"
#include "daemon/session/approvals.h"
#include "daemon/session/record.h"

#define RETRY_INTERVAL 0.1 /* seconds between tries to write an outcome */
#define RETRIES_HELD   30  /* for which the answer waits; the tries go on after it is sent */

static void answer(struct call *call)
{
    struct caller *caller = TAKE(call->caller);
    if (!caller)
        return;
    /* They are for the agent, and an inner call's result goes only to its code. */
    if (!call->parent && call->run) {
        strv_extend(&call->result.notices, &call->session->notices);
        strv_free(&call->session->notices);
    }
    caller->call = NULL;
    caller->done(caller, call);
}

static void release(struct call *call)
{
    struct session *session = call->session;
    TAILQ_REMOVE(&session->calls, call, link);
    timer_free(call->retry);
    result_free(&call->result);
    json_free(call->arguments);
    profile_unref(call->profile);
    free(call->name);
    free(call);
    daemon_note_activity(session->daemon, -1);
    session_note_call_end(session);
}

static void conclude(void *context)
{
    struct call *call = context;
    struct daemon *daemon = call->session->daemon;
    struct error err;
    bool recorded = !call->run || record_outcome(call, &err) == 0;
    if (!recorded && (++call->retries == RETRIES_HELD || daemon->stopping)) {
        strv_printf(&call->result.notices, "This run's outcome is not on record yet: %s.",
                    err.text);
        answer(call);
    }
    if (recorded || daemon->stopping) {
        answer(call);
        release(call);
        return;
    }
    if (!call->retry)
        call->retry = timer_new(daemon->site.loop, conclude, call);
    timer_start(call->retry, RETRY_INTERVAL);
}

static struct call *first_child(const struct call *call)
{
    LIST_EACH (struct call, other, &call->session->calls)
        if (other->parent == call)
            return other;
    return NULL;
}

void call_finish(struct call *call)
{
    call->stop = NULL;
    for (struct call *child; (child = first_child(call));) {
        child->parent = NULL;
        call_stop(child, STATUS_CANCELLED, "The run that made this call has ended");
    }
    record_log_breaches(call);
    conclude(call);
}

/* Fails the result if the call may not go ahead. Returns the rule that wants a person asked. */
static const char *screen(struct call *call)
{
    const char *withdrawn = call->session->withdrawn;
    struct error err;
    if (tool_validate(call->tool, call->arguments, &err) < 0)
        result_fail(&call->result, STATUS_INVALID, "%s", err.text);
    else if (withdrawn)
        result_fail(&call->result, STATUS_DENIED, "The config has changed: %s", withdrawn);
    if (call->result.status != STATUS_SUCCESS)
        return NULL;

    struct verdict verdict =
        profile_judge(call->profile, call->tool, call->name, call->arguments, call->parent != NULL);
    if (verdict.action == ACTION_DENY)
        result_fail(&call->result, STATUS_DENIED, "%s was denied in the profile \"%s\" by %s",
                    call->name, call->profile->name, verdict.rule);
    return verdict.action == ACTION_ASK ? verdict.rule : NULL;
}

void call_submit(struct session *session, const struct call_request *request, struct caller *caller)
{
    struct call *call = mem_alloc(sizeof *call);
    *call = (struct call){
        .session = session,
        .profile = profile_ref(session->profile),
        .parent = request->parent,
        .tool = request->tool,
        .name = mem_strdup(request->name ? request->name : request->tool->name),
        .arguments = request->arguments,
        .submitted = clock_now(),
        .caller = caller,
    };
    result_init(&call->result);
    caller->call = call;
    TAILQ_INSERT_TAIL(&session->calls, call, link);
    daemon_note_activity(session->daemon, +1);

    const char *asking_rule = screen(call);
    struct error err;
    bool denied = call->result.status == STATUS_DENIED;
    if (request->why)
        result_fail(&call->result, request->refusal, "%s", request->why);
    if (record_start(call, &err) < 0) {
        result_fail(&call->result, STATUS_ERROR,
                    "Nothing was run, because the call cannot be put on record in the audit "
                    "database: %s. Calls work again as soon as that is mended.",
                    err.text);
        record_refusal(call);
    } else if (denied) {
        daemon_event(session->daemon, "policy", session->id, call->run, "%s", call->result.error);
    }

    if (call->result.status != STATUS_SUCCESS)
        call_finish(call);
    else if (asking_rule)
        approvals_seek(call, asking_rule);
    else
        call->tool->start(call);
}

void call_stop(struct call *call, enum status status, const char *reason)
{
    void (*stop)(struct call *) = call->stop;
    if (!stop)
        return;
    call->stop = NULL;
    result_fail(&call->result, status, "%s", reason);
    stop(call);
}

static struct call *last_stoppable(const struct session *session)
{
    struct call *last = NULL;
    LIST_EACH (struct call, call, &session->calls)
        last = call->stop ? call : last;
    return last;
}

void call_stop_all(struct session *session, enum status status, const char *reason)
{
    /* From the back, so that none that waits is started in the place of one just stopped. */
    for (struct call *call; (call = last_stoppable(session));)
        call_stop(call, status, reason);
}

void call_abandon(struct caller *caller, const char *reason)
{
    struct call *call = TAKE(caller->call);
    if (!call)
        return;
    call->caller = NULL;
    call_stop(call, STATUS_CANCELLED, reason);
}

void call_progress(struct call *call, const char *message)
{
    if (call->caller && call->caller->progress)
        call->caller->progress(call->caller, message);
}

#include "daemon/session/dispatch.h"

#include "base/clock.h"
#include "base/timer.h"
#include "daemon/session/approvals.h"
#include "daemon/session/keep_hint.h"
#include "daemon/session/record.h"
#include "daemon/session/undoable.h"

#define RETRY_INTERVAL 0.1 /* seconds between tries to write an outcome */
#define RETRIES_HELD   30  /* tries that the answer waits for; they go on after it is sent */

struct dispatch {
    struct call call;
    struct timer *conclude;
    void (*finishing)(struct call *call);
    unsigned retries;
    struct strv notices; /* taken from the session, for this call's answer */
};

static void answer(struct dispatch *dispatch)
{
    struct call *call = &dispatch->call;
    struct caller *caller = TAKE(call->caller);
    if (!caller)
        return;
    strv_extend(&call->result.notices, &dispatch->notices);
    strv_free(&dispatch->notices);
    caller->call = NULL;
    caller->done(caller, call);
}

static void release(struct dispatch *dispatch)
{
    struct call *call = &dispatch->call;
    STRV_FOREACH (notice, &dispatch->notices) /* the caller went away before the answer */
        session_notice(call->session, "%s", notice);
    session_remove_call(call->session, call);
    strv_free(&dispatch->notices);
    timer_free(dispatch->conclude);
    result_free(&call->result);
    json_free(call->arguments);
    profile_unref(call->profile);
    free(call->name);
    free(dispatch);
}

static void conclude(void *context)
{
    struct dispatch *dispatch = context;
    struct call *call = &dispatch->call;
    bool stopping = call->session->env->stopping;
    struct error err;
    bool recorded = !call->run || record_outcome(call, &err) == 0;
    if (!recorded && (++dispatch->retries == RETRIES_HELD || stopping)) {
        strv_printf(&call->result.notices, "This run's outcome is not on record yet: %s.",
                    err.text);
        answer(dispatch);
    }
    if (recorded || stopping) {
        answer(dispatch);
        release(dispatch);
    } else {
        timer_start(dispatch->conclude, RETRY_INTERVAL);
    }
}

static void on_finished(struct call *call)
{
    struct dispatch *dispatch = CONTAINER_OF(call, struct dispatch, call);
    struct session *session = call->session;
    LIST_EACH (struct call, other, &session->calls) {
        if (other->parent == call) {
            other->parent = NULL;
            call_stop(other, STATUS_CANCELLED, "The run that made this call has ended");
        }
    }
    /* Notices are for the agent, and an inner call's result goes only to the code that made it. */
    if (call->caller && !call->parent && call->run) {
        dispatch->notices = session->notices;
        session->notices = (struct strv){0};
    }
    if (dispatch->finishing)
        dispatch->finishing(call);
    keep_hint_review(call);
    record_log_breaches(call);
    timer_start(dispatch->conclude, 0);
}

/* Fails the result if the call may not go ahead. Otherwise returns what the policy says of it. */
static struct verdict screen(struct call *call, const char *judged_as)
{
    const char *withdrawn = call->session->withdrawn;
    struct error err;
    if (tool_validate(call->tool, call->arguments, &err) < 0)
        result_fail(&call->result, STATUS_INVALID, "%s", err.text);
    else if (withdrawn)
        result_fail(&call->result, STATUS_DENIED, "The config has changed: %s", withdrawn);
    if (call->result.status != STATUS_SUCCESS)
        return (struct verdict){ACTION_DENY};
    if (call->session->is_server || (judged_as && identity_is_owner(&call->session->identity)))
        return (struct verdict){ACTION_ALLOW};

    const char *name = judged_as ? judged_as : call->name;
    struct verdict verdict =
        profile_judge(call->profile, call->tool, name, call->arguments, call->parent != NULL);
    if (verdict.action == ACTION_DENY)
        result_fail(&call->result, STATUS_DENIED, "%s was denied in the profile \"%s\" by %s",
                    call->name, call->profile->name, verdict.rule);
    return verdict;
}

static struct call *create(struct session *session, const struct call_request *request,
                           struct caller *caller)
{
    struct dispatch *dispatch = mem_alloc(sizeof *dispatch);
    dispatch->conclude = timer_new(session->env->loop, conclude, dispatch);
    dispatch->finishing = request->finishing;
    struct call *call = &dispatch->call;
    *call = (struct call){
        .session = session,
        .profile = profile_ref(session->profile),
        .parent = request->parent,
        .tool = request->tool,
        .name = mem_strdup(request->name ? request->name : request->tool->name),
        .arguments = request->arguments,
        .submitted = clock_now(),
        .caller = caller,
        .finished = on_finished,
    };
    result_init(&call->result);
    session_add_call(session, call);
    return call;
}

void dispatch_call(struct session *session, const struct call_request *request,
                   struct caller *caller)
{
    struct call *call = caller->call = create(session, request, caller);
    struct verdict verdict = screen(call, request->judged_as);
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
        env_event(session->env, "policy", session->id, call->run, "%s", call->result.error);
    }

    if (call->result.status != STATUS_SUCCESS)
        call_finish(call);
    else if (verdict.action == ACTION_ASK)
        approvals_seek(call, verdict.rule);
    else if (verdict.undoable)
        undoable_start(call, verdict);
    else
        call->tool->start(call);
}

struct call *dispatch_adopted(struct session *session, const struct tool *tool,
                              struct json *arguments)
{
    struct call *call =
        create(session, &(struct call_request){.tool = tool, .arguments = arguments}, NULL);
    call->is_background = true;
    record_start(call, NULL);
    return call;
}

void dispatch_answer_early(struct call *call, struct result *result)
{
    struct call shown = *call;
    struct caller *caller = TAKE(call->caller);
    call->is_background = true;
    strv_extend(&result->notices, &call->result.notices);
    strv_extend(&result->notices, &call->session->notices);
    strv_free(&call->result.notices);
    strv_free(&call->session->notices);
    shown.result = *result;
    caller->call = NULL;
    caller->done(caller, &shown);
}

#include "daemon/session/approvals.h"

#include <errno.h>
#include <inttypes.h>
#include <time.h>

#include "base/timer.h"
#include "daemon/session/approval.h"

#define HOST_IDS 1000000000 /* the ids of questions about hosts are above those of runs */

struct approvals *approvals_new(struct env *env)
{
    struct approvals *approvals = mem_alloc(sizeof *approvals);
    approvals->env = env;
    /* By the clock, so that an id from before a restart does not name a new question. */
    approvals->last_host_id = HOST_IDS + time(NULL) % (HOST_IDS / 100) * 100;
    TAILQ_INIT(&approvals->all);
    return approvals;
}

void approvals_free(struct approvals *approvals)
{
    if (!approvals)
        return;
    LIST_EACH_SAFE (struct approval, approval, &approvals->all)
        approval_free(approval);
    free(approvals);
}

static void proceed(struct call *call, bool approved, const char *by, const char *rule)
{
    struct session *session = call->session;
    struct verdict now = profile_judge(session->profile, call->tool, call->name, call->arguments,
                                       call->parent != NULL);
    int recorded = env_event(session->env, "policy", session->id, call->run, "%s %s by %s",
                             call->name, approved ? "approved" : "denied", by);
    if (!approved)
        result_fail(&call->result, STATUS_DENIED, "Denied by %s, who was asked because of %s", by,
                    rule);
    else if (session->withdrawn || now.action == ACTION_DENY)
        result_fail(&call->result, STATUS_DENIED, "The config has changed meanwhile: %s",
                    session->withdrawn ? session->withdrawn : now.rule);
    else if (recorded < 0)
        result_fail(&call->result, STATUS_ERROR,
                    "Nothing was run, because the approval cannot be put on record");
    if (call->result.status == STATUS_SUCCESS)
        call->tool->start(call);
    else
        call_finish(call);
}

static void on_stop(struct call *call)
{
    struct approval *approval = call->work;
    approval_detach(approval);
    approval_free(approval);
    call_finish(call);
}

void approvals_seek(struct call *call, const char *rule)
{
    static const struct call_ops ops = {.stop = on_stop};
    struct approvals *approvals = call->session->services->approvals;
    autofree char *arguments = approval_arguments_text(call->arguments);
    struct approval *approval = approval_new(approvals, call, call->name, arguments, rule);
    struct approval *grant = approval_find_same(approval, STATE_GRANTED);
    if (grant || !approval_has_room(approval)) {
        autofree char *by = grant ? TAKE(grant->granted_by) : NULL;
        if (grant)
            approval_free(grant);
        approval_free(approval);
        proceed(call, by != NULL, by ? by : "sandboxd, as too many calls wait for approval", rule);
        return;
    }
    approval->call = call;
    call_begin(call, CALL_AWAITING_APPROVAL, &ops, approval);
    if (call->parent)
        call_hold_clock(call->parent, true);
    approval_put_question(approval);
}

static struct approval *find(const struct approvals *approvals, int64_t id)
{
    LIST_EACH (struct approval, approval, &approvals->all)
        if (approval->id == id)
            return approval;
    return NULL;
}

int approvals_decide(struct approvals *approvals, int64_t id, int64_t uid,
                     enum approval_answer answer, const char *by, struct error *err)
{
    struct approval *approval = find(approvals, id);
    if (!approval || (uid >= 0 && approval->uid != uid))
        return error_set(err, ENOENT,
                         "no call %" PRId64 " needs approval; `sandboxctl approvals` lists them",
                         id);
    if (answer == APPROVAL_WORKSPACE && !approval->answered)
        return error_set(err, EINVAL, "%" PRId64 " is a call, which can only be approved once", id);
    if (answer == APPROVAL_WORKSPACE || (approval->answered && approval->state == STATE_WAITING))
        return approval_decide_host(approval, answer, by, err);
    bool approved = answer == APPROVAL_ONCE;
    if (approval->state == STATE_WAITING) {
        struct call *call = approval_detach(approval);
        autofree char *rule = TAKE(approval->rule);
        approval_free(approval);
        call_set_state(call, CALL_SCREENING);
        proceed(call, approved, by, rule);
        return 1;
    }
    env_event(approvals->env, "policy", approval->session, approval->run,
              "one retry of %s %s by %s", approval_subject(approval),
              approved ? "approved" : "denied", by);
    if (approved) {
        approval->state = STATE_GRANTED;
        mem_replace(&approval->granted_by, by);
        timer_start(approval->timer, RETRY_WINDOW);
    } else {
        approval_free(approval);
    }
    return 0;
}

void approvals_fall_back(struct approvals *approvals, int64_t id, const char *why)
{
    struct approval *approval = find(approvals, id);
    if (!approval || approval->state != STATE_WAITING)
        return;
    env_event(approvals->env, "policy", approval->session, approval->run,
              "%s waits for sandboxctl, because %s", approval_subject(approval), why);
    approval_wait_for_command_line(approval);
}

#include "daemon/session/approval.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/timer.h"

#define CLIENT_WAIT  600.0 /* seconds, for a person whom the client is asking */
#define PER_USER_MAX 64
#define KEPT_MAX     (1 * MIB) /* of arguments, once their call has gone */

void approval_free(struct approval *approval)
{
    TAILQ_REMOVE(&approval->owner->all, approval, link);
    timer_free(approval->timer);
    free(approval->granted_by);
    free(approval->tool);
    free(approval->place);
    free(approval->arguments);
    free(approval->rule);
    free(approval->profile);
    free(approval->workspace);
    free(approval);
}

const char *approval_subject(const struct approval *approval)
{
    return approval->answered ? approval->arguments : approval->tool;
}

static struct caller *caller_at_top(const struct call *call)
{
    return call->parent ? call->parent->caller : call->caller;
}

struct call *approval_detach(struct approval *approval)
{
    struct call *call = TAKE(approval->call);
    struct caller *caller = caller_at_top(call);

    if (call->parent && !approval->answered)
        call_hold_clock(call->parent, false);
    if (approval->asked && caller && caller->withdraw)
        caller->withdraw(caller, approval->id);
    return call;
}

static double command_line_wait(const struct approvals *approvals)
{
    return settings_number(approvals->env->config->settings, "approval_timeout");
}

void approval_miss(struct approval *approval)
{
    approval->state = STATE_MISSED;
    timer_start(approval->timer, strlen(approval->arguments) > KEPT_MAX ? 60 : RETRY_WINDOW);
}

static void on_timer(void *context)
{
    struct approval *approval = context;
    if (approval->state != STATE_WAITING) {
        approval_free(approval);
        return;
    }
    struct call *call = approval_detach(approval);
    env_event(approval->owner->env, "policy", approval->session, approval->run,
              "%s denied: nobody answered in time", approval_subject(approval));
    approval_miss(approval);
    if (approval->answered) {
        approval->answered(approval->context, APPROVAL_UNANSWERED);
        return;
    }
    result_fail(&call->result, STATUS_DENIED,
                "Denied: %s asks for a person's approval, and none came in %.0fs. To allow it, the "
                "user runs `sandboxctl approvals approve %" PRId64 "`; then send the same call "
                "again, with exactly the same arguments.",
                approval->rule, clock_now() - approval->since, approval->id);
    call_finish(call);
}

struct approval *approval_new(struct approvals *approvals, struct call *call, const char *tool,
                              const char *arguments, const char *rule)
{
    const char *folder = call->profile->spec->workspace_folder;
    struct approval *approval = mem_alloc(sizeof *approval);
    *approval = (struct approval){
        .owner = approvals,
        .id = call->run,
        .run = call->run,
        .timer = timer_new(approvals->env->loop, on_timer, approval),
        .since = clock_now(),
        .session = call->session->id,
        .uid = call->session->identity.uid,
        .tool = mem_strdup(tool),
        .place = mem_printf("profile %s%s%s", call->profile->name, folder ? ", folder " : "",
                            folder ? folder : ""),
        .arguments = mem_strdup(arguments),
        .rule = mem_strdup(rule),
    };
    TAILQ_INSERT_TAIL(&approvals->all, approval, link);
    return approval;
}

struct approval *approval_find_same(const struct approval *wanted, enum state state)
{
    LIST_EACH (struct approval, other, &wanted->owner->all)
        if (other->state == state && other->uid == wanted->uid &&
            text_equal(other->tool, wanted->tool) && text_equal(other->place, wanted->place) &&
            text_equal(other->arguments, wanted->arguments))
            return other;
    return NULL;
}

bool approval_has_room(const struct approval *newest)
{
    size_t count = 0;
    struct approval *oldest = NULL;
    LIST_EACH (struct approval, other, &newest->owner->all) {
        count += other->uid == newest->uid;
        if (!oldest && other->uid == newest->uid && other->state == STATE_MISSED)
            oldest = other;
    }
    if (count > PER_USER_MAX && oldest)
        approval_free(oldest);
    return count <= PER_USER_MAX || oldest;
}

void approval_wait_for_command_line(struct approval *approval)
{
    struct call *call = approval->call;
    autofree char *waiting =
        mem_printf("Waiting for approval%s%s: sandboxctl approvals approve %" PRId64,
                   approval->answered ? " of " : "", approval->answered ? approval->arguments : "",
                   approval->id);
    timer_start(approval->timer, command_line_wait(approval->owner));
    call_progress(call->parent ? call->parent : call, waiting);
}

void approval_put_question(struct approval *approval)
{
    env_event(approval->owner->env, "policy", approval->session, approval->run,
              "%s waits for approval because of %s", approval_subject(approval), approval->rule);
    struct caller *caller = caller_at_top(approval->call);
    if (caller && caller->ask) {
        timer_start(approval->timer, CLIENT_WAIT);
        caller->ask(caller);
    } else {
        approval_wait_for_command_line(approval);
    }
}

#include "daemon/call/call.h"

#define TO(state) (1U << (state))

bool call_state_can_follow(enum call_state from, enum call_state to)
{
    static const unsigned next[] = {
        [CALL_SCREENING] =
            TO(CALL_AWAITING_APPROVAL) | TO(CALL_QUEUED) | TO(CALL_RUNNING) | TO(CALL_FINISHED),
        [CALL_AWAITING_APPROVAL] = TO(CALL_SCREENING) | TO(CALL_ENDING) | TO(CALL_FINISHED),
        [CALL_QUEUED] = TO(CALL_RUNNING) | TO(CALL_ENDING) | TO(CALL_FINISHED),
        [CALL_RUNNING] = TO(CALL_ENDING) | TO(CALL_FINISHED),
        [CALL_ENDING] = TO(CALL_ENDING) | TO(CALL_FINISHED),
        [CALL_FINISHED] = 0,
    };
    return next[from] & TO(to);
}

void call_set_state(struct call *call, enum call_state state)
{
    if (!call_state_can_follow(call->state, state))
        abort();
    call->state = state;
    if (state == CALL_SCREENING || state == CALL_FINISHED) {
        call->ops = NULL;
        call->work = NULL;
    }
}

void call_begin(struct call *call, enum call_state state, const struct call_ops *ops, void *work)
{
    call_set_state(call, state);
    call->ops = ops;
    call->work = work;
}

void call_finish(struct call *call)
{
    call_set_state(call, CALL_FINISHED);
    call->finished(call);
}

bool call_can_stop(const struct call *call)
{
    return call->state < CALL_ENDING && call->ops && call->ops->stop;
}

void call_stop(struct call *call, enum status status, const char *reason)
{
    if (!call_can_stop(call))
        return;
    call_set_state(call, CALL_ENDING);
    result_fail(&call->result, status, "%s", reason);
    call->ops->stop(call);
}

void call_stop_all(struct call_list *calls, enum status status, const char *reason)
{
    /* Newest first, so that no queued call starts in the place of one that was just stopped. */
    for (struct call *call = TAILQ_LAST(calls, call_list); call;
         call = TAILQ_PREV(call, call_list, link))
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

void call_hold_clock(struct call *call, bool held)
{
    if (call->ops && call->ops->hold_clock)
        call->ops->hold_clock(call, held);
}

void call_give_stdin(struct call *call, const char *data, size_t length)
{
    if (call->state == CALL_RUNNING && call->ops && call->ops->give_stdin)
        call->ops->give_stdin(call, data, length);
}

void call_resume_output(struct call *call)
{
    if (call->ops && call->ops->resume_output)
        call->ops->resume_output(call);
}

void call_signal(struct call *call, int number)
{
    if (call->state == CALL_RUNNING && call->ops->signal)
        call->ops->signal(call, number);
    else
        call_stop(call, STATUS_CANCELLED, "Interrupted before it started");
}

void call_resize(struct call *call, uint16_t rows, uint16_t columns)
{
    if (call->state == CALL_RUNNING && call->ops && call->ops->resize)
        call->ops->resize(call, rows, columns);
}

#include <criterion/criterion.h>
#include <signal.h>

#include "daemon/call/call.h"

static struct buf events; /* a letter for each: the call's name when stopped, "f" when finished */

static void on_finished(struct call *call)
{
    buf_add_char(&events, 'f');
}

static void stop_later(struct call *call)
{
    buf_add_text(&events, call->name);
}

static void give_stdin(struct call *call, const char *data, size_t length)
{
    buf_add(&events, data, length);
}

static const struct call_ops ops = {.stop = stop_later, .give_stdin = give_stdin};

static void begin(struct call *call, char *name, enum call_state state)
{
    *call = (struct call){.name = name, .finished = on_finished};
    result_init(&call->result);
    call_begin(call, state, &ops, call);
}

Test(call, can_finish_from_every_state_and_only_once)
{
    for (enum call_state state = CALL_SCREENING; state <= CALL_FINISHED; state++) {
        cr_assert_eq(call_state_can_follow(state, CALL_FINISHED), state != CALL_FINISHED);
        cr_assert_not(call_state_can_follow(CALL_FINISHED, state));
    }
}

Test(call, does_not_run_before_its_approval_or_after_its_stop)
{
    cr_assert(call_state_can_follow(CALL_AWAITING_APPROVAL, CALL_SCREENING));
    for (enum call_state state = CALL_QUEUED; state <= CALL_RUNNING; state++) {
        cr_assert_not(call_state_can_follow(CALL_AWAITING_APPROVAL, state));
        cr_assert_not(call_state_can_follow(CALL_ENDING, state));
    }
}

Test(call, aborts_on_a_wrong_transition, .signal = SIGABRT)
{
    struct call call;
    begin(&call, "a", CALL_RUNNING);
    call_set_state(&call, CALL_QUEUED);
}

Test(call, is_stopped_once_and_keeps_the_first_reason)
{
    struct call call;
    begin(&call, "a", CALL_RUNNING);
    call_stop(&call, STATUS_CANCELLED, "first");
    call_stop(&call, STATUS_INTERRUPTED, "second");
    cr_assert_eq(call.state, CALL_ENDING);
    call_finish(&call);
    cr_assert_str_eq(buf_text(&events), "af");
    cr_assert_eq(call.result.status, STATUS_CANCELLED);
    cr_assert_str_eq(call.result.error, "first");
    result_free(&call.result);
}

Test(call, keeps_its_result_when_abandoned_after_it_has_finished)
{
    struct call call;
    struct caller caller = {.call = &call};
    begin(&call, "a", CALL_RUNNING);
    call.caller = &caller;
    call_finish(&call);
    call_abandon(&caller, "gone");
    cr_assert_null(call.caller);
    cr_assert_null(caller.call);
    cr_assert_eq(call.result.status, STATUS_SUCCESS);
    cr_assert_str_eq(buf_text(&events), "f");
}

Test(call, takes_input_only_while_it_runs)
{
    struct call call;
    begin(&call, "a", CALL_QUEUED);
    call_give_stdin(&call, "1", 1);
    call_set_state(&call, CALL_RUNNING);
    call_give_stdin(&call, "2", 1);
    call_set_state(&call, CALL_ENDING);
    call_give_stdin(&call, "3", 1);
    cr_assert_str_eq(buf_text(&events), "2");
}

Test(call, stops_the_newest_first_and_skips_what_cannot_be_stopped)
{
    struct call calls[4];
    struct call_list list = TAILQ_HEAD_INITIALIZER(list);
    begin(&calls[0], "a", CALL_RUNNING);
    begin(&calls[1], "b", CALL_RUNNING);
    begin(&calls[2], "c", CALL_AWAITING_APPROVAL);
    begin(&calls[3], "d", CALL_QUEUED);
    calls[1].ops = NULL;
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        TAILQ_INSERT_TAIL(&list, &calls[i], link);
    call_stop_all(&list, STATUS_INTERRUPTED, "stopping");
    cr_assert_str_eq(buf_text(&events), "dca");
    cr_assert_eq(calls[1].result.status, STATUS_SUCCESS);
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        result_free(&calls[i].result);
}

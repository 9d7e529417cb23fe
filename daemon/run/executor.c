#include "daemon/run/executor.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/timer.h"
#include "daemon/codemode/requests.h"
#include "daemon/run/adoption.h"
#include "daemon/run/egress.h"
#include "daemon/run/job_request.h"
#include "daemon/run/keyboard.h"
#include "daemon/run/outcome.h"
#include "daemon/run/process.h"
#include "daemon/session/dispatch.h"
#include "daemon/workspace/history.h"
#include "daemon/workspace/scheduler.h"
#include "pool/runtime.h"
#include "proto/copy.h"

#define CONTEXT_NAME_MAX  64
#define FIRST_ANSWER_WAIT 1.0 /* seconds */
#define QUESTION_CHECK    0.1

static void finish(struct run *run)
{
    struct execution *execution = (struct execution *)run;
    requests_free(execution->requests);
    transcript_free(&execution->output);
    timer_free(execution->first_answer);
    timer_free(execution->overdue);
    call_finish(run->call); /* first, so that the end is on record before anybody is told of it */
    if (execution->process)
        process_end(execution->process);
    free(execution);
}

/* Whether its worker asks for its input in pieces, and its standard output is not for the record.
 */
static bool carries_bytes(const struct execution *execution)
{
    return execution->mode == EXECUTION_COPY || execution->mode == EXECUTION_FORWARD;
}

/* Whether its input passes through keyboard.h. */
static bool takes_keys(const struct execution *execution)
{
    return execution->mode == EXECUTION_SHELL || execution->mode == EXECUTION_SERVER;
}

static void on_output(void *context, bool is_stderr, const char *data, size_t length)
{
    struct execution *execution = context;
    struct caller *caller = execution->run.call->caller;
    if (execution->mode != EXECUTION_SERVER && (!carries_bytes(execution) || is_stderr))
        transcript_add(&execution->output, is_stderr, data, length);
    if (execution->process)
        process_take_output(execution->process, is_stderr, data, length);
    bool flooding = !execution->run.entry.is_long_lived && !execution->is_agent_shell &&
                    transcript_length(&execution->output) > JOB_FLOOD;
    if (caller && caller->output && !flooding && !caller->output(caller, is_stderr, data, length))
        job_pause_output(execution->job, true);
}

static void on_report(void *context, const struct json *report)
{
    struct execution *execution = context;
    result_take_report(&execution->run.call->result, report);
}

static void on_request(void *context, const struct json *request)
{
    struct execution *execution = context;
    requests_serve(execution->requests, execution->job, request);
}

static bool on_outbound(void *context, const struct json *message, const char *data, size_t length)
{
    struct execution *execution = context;
    if (!execution->egress)
        execution->egress = egress_new(execution->run.call, execution->job);
    return egress_serve(execution->egress, message, data, length);
}

static void on_want_stdin(void *context)
{
    struct execution *execution = context;
    struct caller *caller = execution->run.call->caller;
    if (caller && caller->want_stdin)
        caller->want_stdin(caller);
}

static void on_want_piece(void *context, const struct json *request)
{
    struct execution *execution = context;
    if (execution->pieces_wanted == COPY_WINDOW)
        return;
    execution->pieces_wanted++;
    on_want_stdin(execution);
}

static void on_event(void *context, const struct json *event)
{
    struct execution *execution = context;
    if (execution->process)
        process_take_event(execution->process, event);
    else if (takes_keys(execution))
        keyboard_take_event(execution, event);
}

static void on_done(void *context, const struct job_outcome *outcome)
{
    struct execution *execution = context;
    outcome_write(execution, outcome);
    if (outcome->done)
        execution->run.workspace->contexts = json_get_int(outcome->done, "contexts", 0);

    /* The job is freed when this returns, and the answer may still wait for a run hook. */
    execution->job = NULL;
    if (execution->process)
        execution->process->job = NULL;
    call_set_state(execution->run.call, CALL_ENDING);
    requests_free(TAKE(execution->requests));
    egress_free(TAKE(execution->egress));
    scheduler_end_run(&execution->run, outcome->sandbox_lost);
}

static void on_left(void *context, const struct job_outcome *outcome, const char *commands);

#define JOB_HANDLERS                                                                               \
    .output = on_output, .report = on_report, .done = on_done, .outbound = on_outbound,            \
    .want_stdin = on_want_stdin, .event = on_event

static const struct job_handlers *handlers_for(const struct execution *execution)
{
    static const struct job_handlers plain = {JOB_HANDLERS};
    static const struct job_handlers with_requests = {JOB_HANDLERS, .request = on_request};
    static const struct job_handlers copying = {JOB_HANDLERS, .request = on_want_piece};
    static const struct job_handlers adopting = {JOB_HANDLERS, .left = on_left};
    if (carries_bytes(execution))
        return &copying;
    if (job_request_may_leave(execution))
        return &adopting;
    return execution->requests ? &with_requests : &plain;
}

/* While the user is asked about a host, the question needs its caller. */
static void on_first_answer(void *context)
{
    struct execution *execution = context;
    struct call *call = execution->run.call;
    if (call->state != CALL_RUNNING || !call->caller)
        return;
    if (execution->questions && call->caller->ask) {
        timer_start(execution->first_answer, QUESTION_CHECK);
        return;
    }
    struct result result;
    result_init(&result);
    result.duration = clock_now() - execution->process->started;
    process_read(execution->process, &result);
    dispatch_answer_early(call, &result);
    result_free(&result);
}

static void await_first_answer(struct execution *execution)
{
    struct call *call = execution->run.call;
    double wait = json_double(json_get(call->arguments, "wait"), FIRST_ANSWER_WAIT);
    if (json_get(call->arguments, "timeout"))
        STRV_ADD(&call->result.notices, "'timeout' does not apply to a background process.");
    execution->first_answer = timer_new(call->session->env->loop, on_first_answer, execution);
    timer_start(execution->first_answer, wait > 0 ? profile_timeout(call->profile, wait) : 0);
}

/* A client may leave any command running, such as a server. It must not hold up the queue. */
static void on_overdue(void *context)
{
    struct run *run = context;
    struct queue *queue = &run->workspace->queue;
    double most = settings_number(run->call->profile->settings, "limits.background");
    if (run->call->state != CALL_RUNNING || (double)queue->long_lived_count >= most)
        return;
    queue_remove(queue, &run->entry);
    run->entry = (struct queue_entry){.is_long_lived = true};
    queue_add(queue, &run->entry);
    queue_start(queue, &run->entry);
    history_move_to_background(scheduler_history(run->workspace), run->call);
    scheduler_unblock(run);
}

static void watch_agent_shell(struct execution *execution)
{
    struct call *call = execution->run.call;
    if (execution->process) {
        process_send_input(execution->process, "\004", 1, NULL); /* closes it */
        return;
    }
    execution->overdue = timer_new(call->session->env->loop, on_overdue, &execution->run);
    timer_start(execution->overdue, profile_timeout(call->profile, 0));
}

/* With nobody to type more, the end of the input follows. */
static void type_stdin(const struct execution *execution)
{
    const struct json *text = json_get(execution->run.call->arguments, "stdin");
    autojson struct json *message = json_new_object();
    json_set_string(message, "input", execution->run.entry.is_long_lived ? "more" : "last");
    job_control(execution->job, message, json_string(text), json_length(text));
}

static void prepare(struct execution *execution, const struct sandbox *sandbox)
{
    struct call *call = execution->run.call;
    execution->output.cap = execution->mode == EXECUTION_RESOURCE
                                ? EXECUTOR_RESOURCE_MAX
                                : (size_t)settings_number(call->profile->settings, "limits.output");
    execution->output.as_terminal = call->tool->runs_code && !call->session->hello->output;
    if (execution->has_tty && execution->output.as_terminal)
        transcript_use_tty(&execution->output);
    execution->lacks_proxy = call->profile->spec->has_proxy && !sandbox_spec(sandbox)->has_proxy;
    call->result.runtime = sandbox_spec(sandbox)->runtime->name;
    call->result.enforcement = mem_strdup(sandbox_enforcement(sandbox)->text);
}

static void launch(struct run *run, struct sandbox *sandbox)
{
    struct execution *execution = (struct execution *)run;
    call_set_state(run->call, CALL_RUNNING);
    prepare(execution, sandbox);
    autojson struct json *request = job_request_new(execution);
    const struct json *body = job_request_body(execution);
    struct job_limits limits = job_request_limits(execution);
    execution->job = job_start(sandbox, request, json_string(body), json_length(body), &limits,
                               handlers_for(execution), execution);
    if (takes_keys(execution))
        keyboard_allow(execution);
    else if (execution->has_tty)
        type_stdin(execution);
    if (execution->process)
        execution->process->job = execution->job;
    if (execution->is_agent_shell)
        watch_agent_shell(execution);
    else if (execution->process)
        await_first_answer(execution);
}

static void stop(struct call *call)
{
    struct execution *execution = call->work;
    if (execution->job)
        job_cancel(execution->job);
    else
        scheduler_withdraw(&execution->run);
}

static void hold_clock(struct call *call, bool held)
{
    struct execution *execution = call->work;
    execution->questions += held ? 1 : -1;
    if (execution->job)
        job_hold_clock(execution->job, held);
}

static void give_stdin(struct call *call, const char *data, size_t length)
{
    struct execution *execution = call->work;
    if (takes_keys(execution)) {
        keyboard_type(execution, data, length);
    } else if (!carries_bytes(execution)) {
        job_give_stdin(execution->job, data, length);
    } else if (execution->pieces_wanted) {
        execution->pieces_wanted--;
        job_answer(execution->job, NULL, data, length);
    }
}

static void resume_output(struct call *call)
{
    struct execution *execution = call->work;
    if (execution->job)
        job_pause_output(execution->job, false);
}

static void resize(struct call *call, uint16_t rows, uint16_t columns)
{
    struct execution *execution = call->work;
    autojson struct json *message = json_new_object();
    json_set_int(message, "rows", rows);
    json_set_int(message, "columns", columns);
    job_control(execution->job, message, NULL, 0);
}

static void send_signal(struct call *call, int number)
{
    struct execution *execution = call->work;
    autofree char *name = mem_printf("SIG%s", sigabbrev_np(number));
    autojson struct json *message = json_new_object();
    json_set_string(message, "signal", name);
    job_control(execution->job, message, NULL, 0);
}

static const struct call_ops ops = {
    .stop = stop,
    .hold_clock = hold_clock,
    .give_stdin = give_stdin,
    .resume_output = resume_output,
    .resize = resize,
    .signal = send_signal,
};

static struct execution *create(struct call *call, enum execution_mode mode)
{
    struct execution *execution = mem_alloc(sizeof *execution);
    const char *context = json_get_string(call->arguments, "context");
    execution->mode = mode;
    execution->is_agent_shell = call->session->hello->is_agent_shell;
    execution->has_tty = json_true(json_get(call->arguments, "tty"));
    execution->run = (struct run){
        .entry = {.context = context && *context ? context : NULL,
                  .size = json_weight(call->arguments),
                  .is_long_lived = mode == EXECUTION_BACKGROUND || mode == EXECUTION_SHELL ||
                                   mode == EXECUTION_FORWARD || mode == EXECUTION_SERVER},
        .workspace = call->session->workspace,
        .call = call,
        .start = launch,
        .finish = finish,
    };
    return execution;
}

/* The job goes on as a new call's, and the present call ends. */
static void on_left(void *context, const struct job_outcome *outcome, const char *commands)
{
    struct execution *old = context;
    autofree char *refusal = NULL;
    struct call *call = adoption_new_call(old->run.call, commands, &refusal);
    struct execution *execution = create(call, EXECUTION_BACKGROUND);
    prepare(execution, workspace_sandbox(old->run.workspace));
    execution->job = TAKE(old->job);
    execution->egress = TAKE(old->egress);
    if (!refusal) {
        execution->process = process_new(call, old->has_tty, old->has_tty);
        execution->process->job = execution->job;
    }
    call_begin(call, CALL_RUNNING, &ops, execution);
    scheduler_adopt(&execution->run);
    struct job_limits limits = job_request_limits(execution);
    job_hand_over(execution->job, &limits, handlers_for(execution), execution);
    egress_hand_over(execution->egress, call);
    on_done(old, outcome);
    if (refusal)
        call_stop(call, STATUS_DENIED, refusal);
}

static void on_requests_ready(void *run)
{
    scheduler_unblock(run);
}

static void admit(struct execution *execution)
{
    struct call *call = execution->run.call;
    const struct queue *queue = &execution->run.workspace->queue;
    struct error err;
    if (!job_request_fits(execution))
        result_fail(&call->result, STATUS_INVALID,
                    "The arguments are too large once their control characters are escaped; send "
                    "less at once");
    else if (queue_is_full(queue))
        result_fail(&call->result, STATUS_ERROR,
                    "The queue is full: %zu calls of this session are waiting already. Wait for "
                    "some of their results, then send this one again.",
                    queue->waiting_count);
    else if (execution->mode == EXECUTION_BACKGROUND && process_check_room(call, &err) < 0)
        result_fail(&call->result, STATUS_DENIED, "%s", err.text);
    else if (execution->mode == EXECUTION_BACKGROUND)
        execution->process = process_new(call, execution->has_tty, !job_request_body(execution));
    else if (call->tool->calls_servers)
        execution->requests = requests_new(call, on_requests_ready, &execution->run);
}

static void start(struct call *call, enum execution_mode mode)
{
    struct execution *execution = create(call, mode);
    admit(execution);
    if (call->result.status != STATUS_SUCCESS) {
        finish(&execution->run);
        return;
    }
    execution->run.entry.blocked = !requests_is_ready(execution->requests);
    call_begin(call, CALL_QUEUED, &ops, execution);
    scheduler_submit(&execution->run);
}

void executor_start(struct call *call)
{
    bool is_background =
        json_true(json_get(call->arguments, "background")) ||
        (json_true(json_get(call->arguments, "tty")) && profile_has_background(call->profile));
    start(call, is_background ? EXECUTION_BACKGROUND : EXECUTION_TOOL);
}

void executor_start_resource(struct call *call)
{
    start(call, EXECUTION_RESOURCE);
}

void executor_start_copy(struct call *call)
{
    start(call, EXECUTION_COPY);
}

void executor_start_shell(struct call *call)
{
    start(call, EXECUTION_SHELL);
}

void executor_start_forward(struct call *call)
{
    start(call, EXECUTION_FORWARD);
}

void executor_start_server(struct call *call)
{
    start(call, EXECUTION_SERVER);
}

int executor_check_context(const struct json *arguments, struct error *err)
{
    if (json_length(json_get(arguments, "context")) > CONTEXT_NAME_MAX)
        return error_set(err, EINVAL, "Argument 'context' must be a name of at most %d bytes",
                         CONTEXT_NAME_MAX);
    return 0;
}

#include "daemon/run/executor.h"

#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "daemon/codemode/requests.h"
#include "daemon/run/copy_limits.h"
#include "daemon/run/egress.h"
#include "daemon/run/transcript.h"
#include "daemon/session/session.h"
#include "daemon/workspace/scheduler.h"
#include "pool/job.h"
#include "pool/runtime.h"
#include "proto/copy.h"

#define COPY_TIME_MAX (24 * 3600.0) /* seconds; a person is watching, and can interrupt it */

enum mode {
    MODE_TOOL,
    MODE_RESOURCE,
    MODE_COPY,
};

struct execution {
    struct run run;
    enum mode mode;
    unsigned pieces_wanted;    /* by a copy's worker, and not yet given */
    struct job *job;           /* NULL while it is queued, and once it has ended */
    struct requests *requests; /* NULL unless its code may call MCP servers */
    struct egress *egress;     /* NULL until its code makes a connection */
    bool lacks_proxy;          /* its sandbox started before the profile allowed any host */
    struct transcript output;
};

static void finish(struct run *run)
{
    struct execution *execution = (struct execution *)run;
    struct call *call = run->call;
    requests_free(execution->requests);
    transcript_free(&execution->output);
    call_finish(call);
    free(execution);
}

static void on_output(void *context, bool is_stderr, const char *data, size_t length)
{
    struct execution *execution = context;
    struct caller *caller = execution->run.call->caller;
    if (execution->mode != MODE_COPY || is_stderr)
        transcript_add(&execution->output, is_stderr, data, length);
    bool flooding = transcript_length(&execution->output) > JOB_FLOOD;
    if (caller && caller->output && !flooding && !caller->output(caller, is_stderr, data, length))
        job_pause_output(execution->job);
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

static void judge(struct result *result, const struct job_outcome *outcome)
{
    for (size_t i = 0; i < outcome->breaches.count; i++) {
        const struct breach *breach = &outcome->breaches.items[i];
        if (breach->stopped && breach->kind == BREACH_WALL_TIME)
            result_fail(result, STATUS_TIMEOUT, "Execution timed out after %s",
                        units_duration(breach->limit).text);
        else if (breach->stopped)
            result_fail(result, STATUS_ERROR, "Execution was stopped at the %s limit",
                        breach_kind_name(breach->kind));
    }
    result->only_exit_code_failed =
        result->status == STATUS_SUCCESS && result->exit_code > 0 && !outcome->signal;
    if (outcome->end == JOB_LOST)
        result_fail(result, STATUS_ERROR, "The sandbox was lost: %s", outcome->sandbox_lost);
    else if (outcome->signal && sigabbrev_np(outcome->signal))
        result_fail(result, STATUS_ERROR, "Killed by SIG%s (exit code %d)",
                    sigabbrev_np(outcome->signal), outcome->exit_code);
    else if (outcome->exit_code)
        result_fail(result, STATUS_ERROR, "Exit code %d", outcome->exit_code);
}

static void on_done(void *context, const struct job_outcome *outcome)
{
    struct execution *execution = context;
    struct call *call = execution->run.call;

    struct result *result = &call->result;

    result->duration = outcome->duration;
    result->cpu = outcome->cpu;
    result->peak_memory = outcome->peak_memory;
    result->breaches = outcome->breaches;
    /* If the daemon stopped the run, its exit code says nothing about the code. */
    if (call->tool->runs_code && outcome->end == JOB_EXITED)
        result->exit_code = outcome->exit_code;
    transcript_write(&execution->output, result);
    judge(result, outcome);
    if (execution->lacks_proxy && result->status == STATUS_ERROR)
        STRV_ADD(&result->notices, "This session's sandbox was started before network.allow had "
                                   "any host, so it has no proxy. A new session has one.");
    if (outcome->done)
        execution->run.workspace->contexts = json_get_int(outcome->done, "contexts", 0);

    /* The job is freed when this returns, and the answer may still wait for a run hook. */
    execution->job = NULL;
    call_set_state(call, CALL_ENDING);
    requests_free(TAKE(execution->requests));
    egress_free(TAKE(execution->egress));
    scheduler_end_run(&execution->run, outcome->sandbox_lost);
}

#define JOB_HANDLERS                                                                               \
    .output = on_output, .report = on_report, .done = on_done, .outbound = on_outbound,            \
    .want_stdin = on_want_stdin

static struct job_limits limits_for(const struct execution *execution)
{
    const struct call *call = execution->run.call;
    if (execution->mode == MODE_COPY)
        return (struct job_limits){COPY_TIME_MAX, COPY_TIME_MAX, UINT64_MAX};
    return (struct job_limits){
        .wall_time =
            profile_timeout(call->profile, json_double(json_get(call->arguments, "timeout"), 0)),
        .cpu_time = settings_number(call->profile->settings, "limits.cpu_time"),
        .output = JOB_FLOOD,
    };
}

static const struct job_handlers *handlers_for(const struct execution *execution)
{
    static const struct job_handlers plain = {JOB_HANDLERS};
    static const struct job_handlers with_requests = {JOB_HANDLERS, .request = on_request};
    static const struct job_handlers copying = {JOB_HANDLERS, .request = on_want_piece};
    if (execution->mode == MODE_COPY)
        return &copying;
    return execution->requests ? &with_requests : &plain;
}

static void launch(struct run *run, struct sandbox *sandbox)
{
    struct execution *execution = (struct execution *)run;
    struct call *call = run->call;
    const struct settings *settings = call->profile->settings;
    call_set_state(call, CALL_RUNNING);

    const struct json *body = call->tool->body ? json_get(call->arguments, call->tool->body) : NULL;
    autojson struct json *request = json_new_object();
    JSON_FOREACH (argument, call->arguments)
        if (argument != body && (run->entry.context || !text_equal(json_key(argument), "context")))
            json_add(request, json_key(argument), json_copy(argument));
    json_set_string(request, "op", call->tool->operation);
    if (execution->mode == MODE_COPY)
        copy_limits_add(request, call);
    if (execution->requests)
        requests_brief(execution->requests, request);
    if (call->caller && call->caller->want_stdin && call->tool->runs_code && !run->entry.context)
        json_set_bool(request, "stdin_streamed", true);

    execution->output.cap = execution->mode == MODE_RESOURCE
                                ? EXECUTOR_RESOURCE_MAX
                                : (size_t)settings_number(settings, "limits.output");
    execution->output.as_terminal = call->tool->runs_code && !call->session->hello->output;
    /* A rule has judged the path as it was given, so no similar name may stand in for it. */
    if (!call->tool->runs_code && json_length(settings_get(settings, "policy")))
        json_set_bool(request, "exact_names", true);
    if (!call->tool->runs_code) /* it pages its own output */
        json_set_int(request, "cap", (int64_t)execution->output.cap);
    struct job_limits limits = limits_for(execution);
    execution->lacks_proxy = call->profile->spec->has_proxy && !sandbox_spec(sandbox)->has_proxy;
    call->result.runtime = sandbox_spec(sandbox)->runtime->name;
    call->result.enforcement = mem_strdup(sandbox_enforcement(sandbox)->text);
    execution->job = job_start(sandbox, request, json_string(body), json_length(body), &limits,
                               handlers_for(execution), execution);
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
    if (execution->job)
        job_hold_clock(execution->job, held);
}

static void give_stdin(struct call *call, const char *data, size_t length)
{
    struct execution *execution = call->work;
    if (execution->mode != MODE_COPY) {
        job_give_stdin(execution->job, data, length);
    } else if (execution->pieces_wanted) {
        execution->pieces_wanted--;
        job_answer(execution->job, NULL, data, length);
    }
}

/* Escapes can make the arguments several times as long as they were when they came. */
static bool fits_in_frame(const struct call *call)
{
    const struct json *body = call->tool->body ? json_get(call->arguments, call->tool->body) : NULL;
    autobuf struct buf text = {0};
    JSON_FOREACH (argument, call->arguments)
        if (argument != body)
            json_write(&text, argument);
    return text.length <= FRAME_PAYLOAD_MAX - 3 * MIB;
}

static void on_requests_ready(void *run)
{
    scheduler_unblock(run);
}

static void start(struct call *call, enum mode mode)
{
    static const struct call_ops ops = {
        .stop = stop, .hold_clock = hold_clock, .give_stdin = give_stdin};
    struct workspace *workspace = call->session->workspace;
    struct execution *execution = mem_alloc(sizeof *execution);
    const char *context = json_get_string(call->arguments, "context");
    execution->mode = mode;
    execution->run = (struct run){
        .entry = {.context = context && *context ? context : NULL,
                  .size = json_weight(call->arguments)},
        .workspace = workspace,
        .call = call,
        .start = launch,
        .finish = finish,
    };
    if (!fits_in_frame(call))
        result_fail(&call->result, STATUS_INVALID,
                    "The arguments are too large once their control characters are escaped; send "
                    "less at once");
    else if (queue_is_full(&workspace->queue))
        result_fail(&call->result, STATUS_ERROR,
                    "The queue is full: %zu calls of this session are waiting already. Wait for "
                    "some of their results, then send this one again.",
                    workspace->queue.waiting_count);
    else if (call->tool->calls_servers)
        execution->requests = requests_new(call, on_requests_ready, &execution->run);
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
    start(call, MODE_TOOL);
}

void executor_start_resource(struct call *call)
{
    start(call, MODE_RESOURCE);
}

void executor_start_copy(struct call *call)
{
    start(call, MODE_COPY);
}

#include "daemon/run/executor.h"

#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "daemon/codemode/requests.h"
#include "daemon/run/egress.h"
#include "daemon/run/transcript.h"
#include "daemon/workspace/folder_guard.h"
#include "daemon/workspace/workspace.h"
#include "pool/job.h"
#include "pool/runtime.h"

#define QUEUE_MAX       256
#define QUEUE_BYTES_MAX (64 * MIB)
#define NO_SANDBOX      "No sandbox could be started"

struct execution {
    TAILQ_ENTRY(execution) link;
    struct call *call;
    const char *context;     /* in the call's arguments; NULL for none */
    size_t size;             /* of the arguments */
    struct job *job;         /* NULL while it is queued, and once it has ended */
    char *sandbox_lost;      /* why, if it was */
    struct bridge *bridge;   /* NULL unless its code may call MCP servers */
    struct gateway *gateway; /* NULL until its code makes a connection */
    bool lacks_proxy;        /* its sandbox is older than the profile's hosts */
    struct transcript output;
};

struct executor {
    struct session *session;
    struct tenancy *tenancy;
    struct guard *guard;
    TAILQ_HEAD(, execution) queued;
    TAILQ_HEAD(, execution) running;
    size_t queued_count;
    size_t queued_bytes;
    size_t running_count;
};

static void pump(struct executor *executor);

static void dequeue(struct executor *executor, struct execution *execution)
{
    TAILQ_REMOVE(&executor->queued, execution, link);
    executor->queued_count--;
    executor->queued_bytes -= execution->size;
}

static void finish(struct execution *execution)
{
    struct call *call = execution->call;
    bridge_free(execution->bridge);
    gateway_free(execution->gateway);
    transcript_free(&execution->output);
    free(execution);
    call->work = NULL;
    call_finish(call);
}

static void on_output(void *context, bool is_stderr, const char *data, size_t length)
{
    struct execution *execution = context;
    struct caller *caller = execution->call->caller;
    transcript_add(&execution->output, is_stderr, data, length);
    bool flooding = transcript_length(&execution->output) > JOB_FLOOD;
    if (caller && caller->output && !flooding && !caller->output(caller, is_stderr, data, length))
        job_pause_output(execution->job);
}

static void on_report(void *context, const struct json *report)
{
    struct execution *execution = context;
    result_take_report(&execution->call->result, report);
}

static void on_request(void *context, const struct json *request)
{
    struct execution *execution = context;
    bridge_serve(execution->bridge, execution->job, request);
}

static bool on_outbound(void *context, const struct json *message, const char *data, size_t length)
{
    struct execution *execution = context;
    if (!execution->gateway)
        execution->gateway = gateway_new(execution->call, execution->job);
    return gateway_serve(execution->gateway, message, data, length);
}

static void on_want_stdin(void *context)
{
    struct execution *execution = context;
    struct caller *caller = execution->call->caller;
    if (caller && caller->want_stdin)
        caller->want_stdin(caller);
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
    if (outcome->end == JOB_LOST)
        result_fail(result, STATUS_ERROR, "The sandbox was lost: %s", outcome->sandbox_lost);
    else if (outcome->signal && sigabbrev_np(outcome->signal))
        result_fail(result, STATUS_ERROR, "Killed by SIG%s (exit code %d)",
                    sigabbrev_np(outcome->signal), outcome->exit_code);
    else if (outcome->exit_code)
        result_fail(result, STATUS_ERROR, "Exit code %d", outcome->exit_code);
}

static void on_checked(void *context)
{
    struct execution *execution = context;
    struct executor *executor = execution->call->session->executor;
    autofree char *sandbox_lost = execution->sandbox_lost;
    TAILQ_REMOVE(&executor->running, execution, link);
    executor->running_count--;
    finish(execution);
    /* So that the agent learns of the loss from the result that it caused, and from the next. */
    if (sandbox_lost)
        tenancy_report_loss(executor->tenancy, sandbox_lost);
    pump(executor);
}

static void on_done(void *context, const struct job_outcome *outcome)
{
    struct execution *execution = context;
    struct call *call = execution->call;
    struct executor *executor = call->session->executor;
    struct result *result = &call->result;

    result->duration = outcome->duration;
    result->cpu = outcome->cpu;
    result->peak_memory = outcome->peak_memory;
    result->breaches = outcome->breaches;
    /* The status of a run that we stopped is ours, and says nothing of the code. */
    if (call->tool->runs_code && outcome->end == JOB_EXITED)
        result->exit_code = outcome->exit_code;
    transcript_write(&execution->output, result);
    judge(result, outcome);
    if (execution->lacks_proxy && result->status == STATUS_ERROR)
        STRV_ADD(&result->notices, "This session's sandbox was started before network.allow had "
                                   "any host, so it has no proxy. A new session has one.");
    if (outcome->done)
        tenancy_note_contents(executor->tenancy, outcome->done);

    /* The job is freed when this returns, and the answer may still wait for the guard. */
    execution->job = NULL;
    execution->sandbox_lost = mem_strdup(outcome->sandbox_lost);
    call->stop = NULL;
    bridge_free(TAKE(execution->bridge));
    gateway_free(TAKE(execution->gateway));
    guard_end_call(executor->guard, result, outcome->sandbox_lost != NULL, on_checked, execution);
}

static void launch(struct executor *executor, struct execution *execution, struct sandbox *sandbox)
{
    static const struct job_handlers handlers = {on_output, on_report,   NULL,
                                                 on_done,   on_outbound, on_want_stdin};
    static const struct job_handlers bridged = {on_output, on_report,   on_request,
                                                on_done,   on_outbound, on_want_stdin};
    struct call *call = execution->call;
    const struct settings *settings = call->profile->settings;
    dequeue(executor, execution);
    TAILQ_INSERT_TAIL(&executor->running, execution, link);
    executor->running_count++;
    guard_begin_call(executor->guard);

    const struct json *body = call->tool->body ? json_get(call->arguments, call->tool->body) : NULL;
    autojson struct json *request = json_new_object();
    JSON_FOREACH (argument, call->arguments)
        if (argument != body && (execution->context || !text_equal(json_key(argument), "context")))
            json_add(request, json_key(argument), json_copy(argument));
    json_set_string(request, "op", call->tool->operation);
    if (execution->bridge)
        bridge_brief(execution->bridge, request);
    if (call->caller && call->caller->want_stdin && !execution->context)
        json_set_bool(request, "stdin_streamed", true);

    execution->output.cap = (size_t)settings_number(settings, "limits.output");
    if (!call->tool->runs_code) /* it pages its own output */
        json_set_int(request, "cap", (int64_t)execution->output.cap);
    struct job_limits limits = {
        .wall_time =
            profile_timeout(call->profile, json_double(json_get(call->arguments, "timeout"), 0)),
        .cpu_time = settings_number(settings, "limits.cpu_time"),
        .output = JOB_FLOOD,
    };
    execution->lacks_proxy = call->profile->spec->has_proxy && !sandbox_spec(sandbox)->has_proxy;
    call->result.runtime = sandbox_spec(sandbox)->runtime->name;
    call->result.enforcement = mem_strdup(sandbox_enforcement(sandbox)->text);
    execution->job = job_start(sandbox, request, json_string(body), json_length(body), &limits,
                               execution->bridge ? &bridged : &handlers, execution);
}

static bool context_is_busy(const struct executor *executor, const char *context)
{
    LIST_EACH (struct execution, running, &executor->running)
        if (context && text_equal(running->context, context))
            return true;
    return false;
}

static void fail_queue(struct executor *executor, const char *what, const char *reason)
{
    for (struct execution *execution; (execution = TAILQ_FIRST(&executor->queued));) {
        dequeue(executor, execution);
        result_fail(&execution->call->result, STATUS_ERROR, "%s: %s", what, reason);
        finish(execution);
    }
}

static void pump(struct executor *executor)
{
    struct sandbox *sandbox = NULL;
    struct error err;
    const struct execution *first = TAILQ_FIRST(&executor->queued);
    if (first && bridge_is_ready(first->bridge) &&
        tenancy_use(executor->tenancy, &sandbox, &err) < 0)
        fail_queue(executor, NO_SANDBOX, err.text);

    size_t parallel =
        (size_t)settings_number(executor->session->profile->settings, "limits.parallel");
    LIST_EACH_SAFE (struct execution, execution, &executor->queued) {
        if (!sandbox || executor->running_count >= parallel || !bridge_is_ready(execution->bridge))
            break;
        if (!context_is_busy(executor, execution->context) &&
            guard_admits(executor->guard, sandbox))
            launch(executor, execution, sandbox);
    }
    if (!executor->queued_count && !executor->running_count) {
        guard_rest(executor->guard);
        tenancy_rest(executor->tenancy);
    }
}

static void stop(struct call *call)
{
    struct execution *execution = call->work;
    struct executor *executor = call->session->executor;
    if (execution->job) {
        job_cancel(execution->job);
        return;
    }
    bool held_up_the_rest =
        !bridge_is_ready(execution->bridge) || call->result.status == STATUS_ERROR;
    dequeue(executor, execution);
    finish(execution);
    if (!executor->queued_count || held_up_the_rest)
        pump(executor);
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

static void on_bridge_ready(void *executor)
{
    pump(executor);
}

void executor_start(struct call *call)
{
    struct executor *executor = call->session->executor;
    if (!fits_in_frame(call))
        result_fail(&call->result, STATUS_INVALID,
                    "The arguments are too large once their control characters are escaped; send "
                    "less at once");
    else if (executor_is_full(executor))
        result_fail(&call->result, STATUS_ERROR,
                    "The queue is full: %zu calls of this session are waiting already. Wait for "
                    "some of their results, then send this one again.",
                    executor->queued_count);
    if (call->result.status != STATUS_SUCCESS) {
        call_finish(call);
        return;
    }
    struct bridge *bridge =
        call->tool->calls_servers ? bridge_new(call, on_bridge_ready, executor) : NULL;
    if (call->tool->calls_servers && !bridge) {
        call_finish(call);
        return;
    }
    struct execution *execution = mem_alloc(sizeof *execution);
    execution->bridge = bridge;
    const char *context = json_get_string(call->arguments, "context");
    execution->call = call;
    execution->context = context && *context ? context : NULL;
    execution->size = json_weight(call->arguments);
    call->work = execution;
    call->stop = stop;
    TAILQ_INSERT_TAIL(&executor->queued, execution, link);
    executor->queued_count++;
    executor->queued_bytes += execution->size;
    pump(executor);
}

void executor_hold_clock(struct call *call, bool held)
{
    struct execution *execution = call->work;
    if (execution->job)
        job_hold_clock(execution->job, held);
}

void executor_give_stdin(struct call *call, const char *data, size_t length)
{
    struct execution *execution = call->stop == stop ? call->work : NULL;
    if (execution && execution->job)
        job_give_stdin(execution->job, data, length);
}

static void on_tenancy_changed(void *context, const char *failure)
{
    if (failure)
        fail_queue(context, NO_SANDBOX, failure);
    pump(context);
}

static void on_guard_changed(void *context, const char *failure)
{
    struct executor *executor = context;
    bool served = false;
    struct spec *spec = guard_take_spec(executor->guard, executor->session->profile->spec, &served);
    if (spec)
        tenancy_replace(executor->tenancy, spec,
                        served ? "the folder's protected paths changed on the host" : NULL);
    else if (failure)
        fail_queue(context, "Nothing was run, because the folder cannot be protected", failure);
    pump(context);
}

static void on_tenancy_progress(void *context, const char *message)
{
    struct executor *executor = context;
    LIST_EACH (struct execution, execution, &executor->queued)
        call_progress(execution->call, message);
}

struct executor *executor_new(struct session *session)
{
    static const struct tenancy_handlers handlers = {on_tenancy_changed, on_tenancy_progress};
    struct executor *executor = mem_alloc(sizeof *executor);
    executor->session = session;
    executor->tenancy = tenancy_new(session, &handlers, executor);
    executor->guard = guard_new(&session->daemon->site, on_guard_changed, executor);
    TAILQ_INIT(&executor->queued);
    TAILQ_INIT(&executor->running);
    return executor;
}

void executor_free(struct executor *executor)
{
    guard_free(executor->guard);
    tenancy_free(executor->tenancy);
    free(executor);
}

struct tenancy *executor_tenancy(const struct executor *executor)
{
    return executor->tenancy;
}

bool executor_is_full(const struct executor *executor)
{
    return executor->queued_count >= QUEUE_MAX || executor->queued_bytes >= QUEUE_BYTES_MAX;
}

bool executor_is_running(const struct executor *executor)
{
    return executor->running_count > 0;
}

void executor_resume_output(struct executor *executor)
{
    tenancy_resume_output(executor->tenancy);
}

void executor_describe(const struct executor *executor, struct json *row)
{
    json_set_string(row, "sandbox", tenancy_sandbox_name(executor->tenancy));
    struct json *running = json_set(row, "running", json_new_array());
    LIST_EACH (struct execution, execution, &executor->running)
        json_append(running, json_new_int(execution->call->run));
    json_set_int(row, "queued", (int64_t)executor->queued_count);
}

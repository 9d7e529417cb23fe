#include "daemon/run/executor.h"

#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "daemon/codemode/requests.h"
#include "daemon/run/egress.h"
#include "daemon/run/transcript.h"
#include "daemon/workspace/folder_guard.h"
#include "daemon/workspace/lifecycle.h"
#include "pool/job.h"
#include "pool/runtime.h"

#define QUEUE_MAX       256
#define QUEUE_BYTES_MAX (64 * MIB)
#define NO_SANDBOX      "No sandbox could be started"

struct execution {
    TAILQ_ENTRY(execution) link;
    struct call *call;
    const char *context;       /* in the call's arguments; NULL for none */
    size_t size;               /* of the arguments */
    struct job *job;           /* NULL while it is queued, and once it has ended */
    char *sandbox_lost;        /* why, if it was */
    struct requests *requests; /* NULL unless its code may call MCP servers */
    struct egress *egress;     /* NULL until its code makes a connection */
    bool lacks_proxy;          /* its sandbox is older than the profile's hosts */
    struct transcript output;
};

struct executor {
    struct session *session;
    struct workspace *workspace;
    struct folder_guard *folder_guard;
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
    requests_free(execution->requests);
    egress_free(execution->egress);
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
    requests_serve(execution->requests, execution->job, request);
}

static bool on_outbound(void *context, const struct json *message, const char *data, size_t length)
{
    struct execution *execution = context;
    if (!execution->egress)
        execution->egress = egress_new(execution->call, execution->job);
    return egress_serve(execution->egress, message, data, length);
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
        workspace_report_loss(executor->workspace, sandbox_lost);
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
        workspace_note_contents(executor->workspace, outcome->done);

    /* The job is freed when this returns, and the answer may still wait for the guard. */
    execution->job = NULL;
    execution->sandbox_lost = mem_strdup(outcome->sandbox_lost);
    call->stop = NULL;
    requests_free(TAKE(execution->requests));
    egress_free(TAKE(execution->egress));
    folder_guard_end_call(executor->folder_guard, result, outcome->sandbox_lost != NULL, on_checked,
                          execution);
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
    folder_guard_begin_call(executor->folder_guard);

    const struct json *body = call->tool->body ? json_get(call->arguments, call->tool->body) : NULL;
    autojson struct json *request = json_new_object();
    JSON_FOREACH (argument, call->arguments)
        if (argument != body && (execution->context || !text_equal(json_key(argument), "context")))
            json_add(request, json_key(argument), json_copy(argument));
    json_set_string(request, "op", call->tool->operation);
    if (execution->requests)
        requests_brief(execution->requests, request);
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
                               execution->requests ? &bridged : &handlers, execution);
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
    if (first && requests_is_ready(first->requests) &&
        workspace_use(executor->workspace, &sandbox, &err) < 0)
        fail_queue(executor, NO_SANDBOX, err.text);

    size_t parallel =
        (size_t)settings_number(executor->session->profile->settings, "limits.parallel");
    LIST_EACH_SAFE (struct execution, execution, &executor->queued) {
        if (!sandbox || executor->running_count >= parallel ||
            !requests_is_ready(execution->requests))
            break;
        if (!context_is_busy(executor, execution->context) &&
            folder_guard_admits(executor->folder_guard, sandbox))
            launch(executor, execution, sandbox);
    }
    if (!executor->queued_count && !executor->running_count) {
        folder_guard_rest(executor->folder_guard);
        workspace_rest(executor->workspace);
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
        !requests_is_ready(execution->requests) || call->result.status == STATUS_ERROR;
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

static void on_requests_ready(void *executor)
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
    struct requests *requests =
        call->tool->calls_servers ? requests_new(call, on_requests_ready, executor) : NULL;
    if (call->tool->calls_servers && !requests) {
        call_finish(call);
        return;
    }
    struct execution *execution = mem_alloc(sizeof *execution);
    execution->requests = requests;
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

static void on_workspace_changed(void *context, const char *failure)
{
    if (failure)
        fail_queue(context, NO_SANDBOX, failure);
    pump(context);
}

static void on_folder_guard_changed(void *context, const char *failure)
{
    struct executor *executor = context;
    bool served = false;
    struct spec *spec =
        folder_guard_take_spec(executor->folder_guard, executor->session->profile->spec, &served);
    if (spec)
        workspace_replace(executor->workspace, spec,
                          served ? "the folder's protected paths changed on the host" : NULL);
    else if (failure)
        fail_queue(context, "Nothing was run, because the folder cannot be protected", failure);
    pump(context);
}

static void on_workspace_progress(void *context, const char *message)
{
    struct executor *executor = context;
    LIST_EACH (struct execution, execution, &executor->queued)
        call_progress(execution->call, message);
}

struct executor *executor_new(struct session *session)
{
    static const struct workspace_handlers handlers = {on_workspace_changed, on_workspace_progress};
    struct executor *executor = mem_alloc(sizeof *executor);
    executor->session = session;
    executor->workspace = workspace_new(session, &handlers, executor);
    executor->folder_guard =
        folder_guard_new(&session->daemon->site, on_folder_guard_changed, executor);
    TAILQ_INIT(&executor->queued);
    TAILQ_INIT(&executor->running);
    return executor;
}

void executor_free(struct executor *executor)
{
    folder_guard_free(executor->folder_guard);
    workspace_free(executor->workspace);
    free(executor);
}

struct workspace *executor_workspace(const struct executor *executor)
{
    return executor->workspace;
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
    workspace_resume_output(executor->workspace);
}

void executor_describe(const struct executor *executor, struct json *row)
{
    json_set_string(row, "sandbox", workspace_sandbox_name(executor->workspace));
    struct json *running = json_set(row, "running", json_new_array());
    LIST_EACH (struct execution, execution, &executor->running)
        json_append(running, json_new_int(execution->call->run));
    json_set_int(row, "queued", (int64_t)executor->queued_count);
}

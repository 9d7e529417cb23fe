#include "daemon/run/job_request.h"
#include "daemon/session/session.h"

#include <math.h>

#include "base/text.h"
#include "daemon/codemode/requests.h"
#include "daemon/run/copy_limits.h"
#include "daemon/schema/tool.h"

#define COPY_TIME_MAX (24 * 3600.0) /* seconds; a person is watching, and can interrupt it */

static const struct json *body_argument(const struct call *call)
{
    return call->tool->body ? json_get(call->arguments, call->tool->body) : NULL;
}

static bool is_command(const struct call *call)
{
    return text_equal(call->tool->operation, "command");
}

static bool is_background(const struct execution *execution)
{
    return execution->mode == EXECUTION_BACKGROUND || execution->mode == EXECUTION_SERVER;
}

bool job_request_may_leave(const struct execution *execution)
{
    const struct call *call = execution->run.call;
    return is_command(call) && !is_background(execution) && profile_has_background(call->profile);
}

static void describe_command(struct json *request, const struct execution *execution)
{
    json_set(request, "background", is_background(execution) ? json_new_bool(true) : NULL);
    json_set(request, "tty", execution->has_tty ? json_new_bool(true) : NULL);
    if (job_request_may_leave(execution))
        json_set_bool(request, "may_leave", true);
    if (execution->run.call->session->hello->wants_cwd)
        json_set_bool(request, "reports_cwd", true);
}

struct json *job_request_new(const struct execution *execution)
{
    const struct call *call = execution->run.call;
    const struct queue_entry *entry = &execution->run.entry;
    struct json *request = json_new_object();
    JSON_FOREACH (argument, call->arguments)
        if (argument != body_argument(call) &&
            (entry->context || !text_equal(json_key(argument), "context")))
            json_add(request, json_key(argument), json_copy(argument));
    json_set_string(request, "op", call->tool->operation);
    if (is_command(call))
        describe_command(request, execution);
    if (entry->is_long_lived)
        json_set_bool(request, "long_lived", true);
    if (execution->mode == EXECUTION_COPY)
        copy_limits_add(request, call);
    if (execution->requests)
        requests_brief(execution->requests, request);
    if (call->caller && call->caller->want_stdin && call->tool->runs_code && !entry->context &&
        !entry->is_long_lived && !execution->has_tty)
        json_set_bool(request, "stdin_streamed", true);

    /* A rule has judged the path as it was given, so no similar name may stand in for it. */
    if (!call->tool->runs_code && json_length(settings_get(call->profile->settings, "policy")))
        json_set_bool(request, "exact_names", true);
    if (!call->tool->runs_code) /* it pages its own output */
        json_set_int(request, "cap", (int64_t)execution->output.cap);
    return request;
}

const struct json *job_request_body(const struct execution *execution)
{
    return execution->has_tty ? NULL : body_argument(execution->run.call);
}

bool job_request_fits(const struct execution *execution)
{
    const struct call *call = execution->run.call;
    autobuf struct buf text = {0};
    JSON_FOREACH (argument, call->arguments)
        if (argument != body_argument(call))
            json_write(&text, argument);
    return text.length <= FRAME_PAYLOAD_MAX - 3 * MIB;
}

/* The client keeps the time, and may leave any command running. So the command gets the most that
 * the profile gives a call in any other way. */
static struct job_limits agent_shell_limits(const struct profile *profile)
{
    const struct settings *settings = profile->settings;
    double cpu_time = settings_number(settings, "limits.cpu_time");
    if (profile_has_background(profile))
        return (struct job_limits){settings_number(settings, "limits.background_time"), cpu_time,
                                   UINT64_MAX};
    return (struct job_limits){profile_timeout(profile, INFINITY), cpu_time, JOB_FLOOD};
}

struct job_limits job_request_limits(const struct execution *execution)
{
    const struct call *call = execution->run.call;
    const struct settings *settings = call->profile->settings;
    if (execution->mode == EXECUTION_COPY)
        return (struct job_limits){COPY_TIME_MAX, COPY_TIME_MAX, UINT64_MAX};
    if (execution->mode == EXECUTION_SHELL || execution->mode == EXECUTION_FORWARD ||
        execution->mode == EXECUTION_SERVER)
        return (struct job_limits){INFINITY, 0, UINT64_MAX, .is_long_lived = true};
    if (execution->mode == EXECUTION_BACKGROUND)
        return (struct job_limits){settings_number(settings, "limits.background_time"), 0,
                                   UINT64_MAX, .is_long_lived = true};
    if (execution->is_agent_shell)
        return agent_shell_limits(call->profile);
    return (struct job_limits){
        .wall_time =
            profile_timeout(call->profile, json_double(json_get(call->arguments, "timeout"), 0)),
        .cpu_time = settings_number(settings, "limits.cpu_time"),
        .output = JOB_FLOOD,
    };
}

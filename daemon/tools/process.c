#include "daemon/run/process.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "daemon/run/process_wait.h"
#include "daemon/schema/tool.h"
#include "daemon/session/session.h"

#define PORT_MAX       65535
#define UNTIL_MAX      1000 /* bytes */
#define REACTION_WAIT  1.0  /* seconds, after input or a signal */
#define CONDITION_WAIT 30.0 /* for a text or a port; clients give up on a call after 60 s */

/* Takes "TERM", "sigterm" or "15". Returns 0 for no signal's name. */
static int parse_signal(const char *text)
{
    char *end;
    long given = strtol(text, &end, 10);
    const char *name = strncasecmp(text, "SIG", 3) == 0 ? text + 3 : text;
    for (int number = 1; number < SIGRTMIN; number++)
        if (sigabbrev_np(number) &&
            (strcasecmp(name, sigabbrev_np(number)) == 0 || (!*end && given == number)))
            return number;
    return 0;
}

static void repair(struct json *arguments)
{
    const struct json *number = json_get(arguments, "signal");
    if (json_type(number) == JSON_NUMBER)
        json_set(arguments, "signal",
                 json_int(number, 1) ? json_new_string(json_scalar(number)) : NULL);
}

static int check(const struct tool *tool, const struct json *arguments, struct error *err)
{
    const char *signal_name = json_get_string(arguments, "signal");
    if (!json_get(arguments, "id") && json_length(arguments))
        return error_set(err, EINVAL,
                         "Argument 'id' is missing. With no arguments, process lists the ids.");
    if (signal_name && !parse_signal(signal_name))
        return error_set(err, EINVAL,
                         "Argument 'signal' must name a signal, such as TERM, INT or KILL");
    if (json_get_int(arguments, "port", 0) > PORT_MAX)
        return error_set(err, EINVAL, "Argument 'port' must be at most %d", PORT_MAX);
    if (json_length(json_get(arguments, "until")) > UNTIL_MAX)
        return error_set(err, EINVAL, "Argument 'until' must be at most %d bytes", UNTIL_MAX);
    return 0;
}

static const char *secret_argument(const struct call *call)
{
    int64_t id = json_get_int(call->arguments, "id", 0);
    const struct process *process = process_find(call->session->workspace, id);
    return process && process->reads_secret ? "input" : NULL;
}

static void list(struct call *call)
{
    const struct processes *processes = call->session->workspace->processes;
    struct buf *out = &call->result.out;
    if (!processes || TAILQ_EMPTY(processes)) {
        buf_add_text(out, "This workspace has no background processes.\n");
        return;
    }
    LIST_EACH (struct process, process, processes) {
        autofree char *state = process_describe_state(process);
        buf_printf(out, "%" PRId64 ": %s: %s, started %.0fs ago\n", process->id, process->command,
                   state, clock_now() - process->started);
    }
}

static int send_to(struct process *process, const struct json *arguments, struct error *err)
{
    const struct json *input = json_get(arguments, "input");
    const char *signal_name = json_get_string(arguments, "signal");
    int result =
        input ? process_send_input(process, json_string(input), json_length(input), err) : 0;
    /* A signal to a process that has ended has nothing left to do. */
    if (result < 0 || !signal_name || !process->call || process->call->state == CALL_ENDING)
        return result;
    autofree char *name = mem_printf("SIG%s", sigabbrev_np(parse_signal(signal_name)));
    return process_send_signal(process, name, err);
}

static void wait_for(struct call *call, struct process *process)
{
    const struct json *arguments = call->arguments;
    struct process_wait_options options = {
        .until = json_get_string(arguments, "until"),
        .port = (int)json_get_int(arguments, "port", 0),
        .only_new = json_get(arguments, "input") || json_get(arguments, "signal"),
    };
    double usual = options.until || options.port ? CONDITION_WAIT
                   : options.only_new            ? REACTION_WAIT
                                                 : 0;
    double seconds = json_double(json_get(arguments, "wait"), usual);
    options.seconds = seconds > 0 ? profile_timeout(call->profile, seconds) : 0;
    process_wait_start(call, process, &options);
}

static void start(struct call *call)
{
    int64_t id = json_get_int(call->arguments, "id", 0);
    struct process *process = process_find(call->session->workspace, id);
    struct error err;
    if (!profile_has_background(call->profile) && !process && process_check_room(call, &err) < 0) {
        result_fail(&call->result, STATUS_DENIED, "%s", err.text);
    } else if (!id) {
        list(call);
    } else if (!process) {
        result_fail(&call->result, STATUS_ERROR,
                    "This workspace has no process %" PRId64 ", or it ended long ago. With no "
                    "arguments, process lists those that it has.",
                    id);
    } else if (send_to(process, call->arguments, &err) < 0) {
        result_fail(&call->result, STATUS_ERROR, "%s", err.text);
    } else {
        wait_for(call, process);
        return;
    }
    call_finish(call);
}

static const struct argument arguments[] = {
    {"id", ARGUMENT_COUNT, .description = "Without it, lists the processes"},
    {"input", ARGUMENT_STRING,
     .description = "Sent as it is: end a line with \\n. \\u0004 at the end closes the input"},
    {"signal", ARGUMENT_TEXT, .description = "Such as TERM, INT or KILL"},
    {"wait", ARGUMENT_SECONDS, .description = "Seconds to wait for its end, for until or for port"},
    {"until", ARGUMENT_TEXT, .description = "Wait for this text in new output"},
    {"port", ARGUMENT_COUNT, .description = "Wait until this TCP port is listened on"},
    {0},
};

const struct tool process_tool = {
    .name = "process",
    .description = "Get a background process's output since the last read. Can first send it "
                   "input or a signal, and wait.",
    .arguments = arguments,
    .traits = TOOL_DESTRUCTIVE,
    .types_input = true,
    .repair = repair,
    .check = check,
    .secret_argument = secret_argument,
    .start = start,
    .exit_code_is_answer = true,
};

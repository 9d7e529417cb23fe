#include "daemon/mcp/attach.h"

#include <errno.h>

#include "daemon/run/executor.h"
#include "proto/attach.h"

#define JUDGED_AS  "run_command"
#define SHELL_LINE "command -v bash >/dev/null && exec bash; exec sh"

/* Ports and the sides of a terminal have 16 bits. */
static int check_counts(const struct tool *tool, const struct json *arguments, struct error *err)
{
    JSON_FOREACH (argument, arguments)
        if (json_double(argument, 0) > UINT16_MAX)
            return error_set(err, EINVAL, "Argument '%s' must be at most %d", json_key(argument),
                             UINT16_MAX);
    return 0;
}

/* These are not in the table of tools, so no model can call them. */
static const struct tool shell_tool = {
    .name = "shell",
    .arguments =
        (const struct argument[]){
            {"command", ARGUMENT_TEXT, .required = true},
            {"tty", ARGUMENT_BOOLEAN, .required = true},
            {"rows", ARGUMENT_COUNT, .required = true},
            {"columns", ARGUMENT_COUNT, .required = true},
            {"cwd", ARGUMENT_TEXT},
            {"env", ARGUMENT_VARIABLES},
            {0},
        },
    .traits = TOOL_DESTRUCTIVE,
    .subject = "command",
    .check = check_counts,
    .start = executor_start_shell,
    .operation = "command",
    .runs_code = true,
};

/* "host_port" is for the record only. The client listens on it, and the daemon on nothing. */
static const struct tool forward_tool = {
    .name = "forward",
    .arguments =
        (const struct argument[]){
            {"port", ARGUMENT_COUNT, .required = true},
            {"host_port", ARGUMENT_COUNT, .required = true},
            {0},
        },
    .traits = TOOL_READ_ONLY,
    .check = check_counts,
    .start = executor_start_forward,
    .operation = "forward",
};

static bool is_allowed(struct request *request, const struct json *params)
{
    if (request->mcp->streams_input && json_type(params) == JSON_OBJECT)
        return true;
    request_refuse(request, JSONRPC_METHOD_NOT_FOUND, NULL,
                   "Method not found: that one is for sandboxctl");
    return false;
}

static void start(struct request *request, struct call_request *call)
{
    /* The call would hold a sandbox without that folder, which no agent could then share. */
    const struct session *session = request->mcp->session;
    if (session->member.is_visitor && profile_lacks_its_folder(session->profile)) {
        call->refusal = STATUS_ERROR;
        call->why = "That workspace belongs to a project, and nothing is running in it. Start the "
                    "agent first, or `sandboxctl shell --project` in the project's folder";
    }
    request_attach(request, call);
}

void attach_shell(struct request *request, struct json *params)
{
    if (!is_allowed(request, params))
        return;
    const struct session *session = request->mcp->session;
    struct call_request call = {
        .tool = &shell_tool, .arguments = json_copy(params), .judged_as = JUDGED_AS};
    json_set_string(call.arguments, "command", SHELL_LINE);
    json_set_bool(call.arguments, "tty", true);
    /* No rule can judge what is typed at a terminal. */
    if (!identity_is_owner(&session->identity) &&
        profile_matches_arguments(session->profile, JUDGED_AS)) {
        call.refusal = STATUS_DENIED;
        call.why = "The profile's policy has rules for the text of commands, so only the daemon's "
                   "owner can have a shell in it; use `sandboxctl exec`";
    }
    start(request, &call);
}

void attach_forward(struct request *request, struct json *params)
{
    if (is_allowed(request, params))
        start(request, &(struct call_request){.tool = &forward_tool,
                                              .arguments = json_copy(params),
                                              .judged_as = JUDGED_AS});
}

/* A peer that streams its input makes one call at a time. */
static struct call *find_call(const struct mcp *mcp, const struct tool *tool)
{
    struct request *request = TAILQ_FIRST(&mcp->requests);
    struct call *call = request ? request->caller.call : NULL;
    return call && call->tool == tool ? call : NULL;
}

bool attach_take_block(struct mcp *mcp, const struct line *block)
{
    struct call *call = find_call(mcp, &shell_tool);
    call = call ? call : find_call(mcp, &forward_tool);
    if (call && block->length <= ATTACH_PIECE)
        call_give_stdin(call, block->text, block->length);
    return call != NULL;
}

void attach_resize(struct mcp *mcp, const struct json *size)
{
    struct call *call = find_call(mcp, &shell_tool);
    if (call)
        call_resize(call, (uint16_t)json_get_int(size, "rows", 0),
                    (uint16_t)json_get_int(size, "columns", 0));
}

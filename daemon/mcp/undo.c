#include "daemon/mcp/undo.h"

#include <errno.h>

#include "daemon/run/undo_run.h"

static int check(const struct tool *tool, const struct json *arguments, struct error *err)
{
    if (json_length(json_get(arguments, "runs")) || json_get(arguments, "session") ||
        json_get(arguments, "since"))
        return 0;
    return error_set(err, EINVAL, "Give \"runs\", \"session\" or \"since\"");
}

/* This is not in the table of tools, so no model can call it. */
static const struct tool command = {
    .name = "undo",
    .arguments =
        (const struct argument[]){
            {"runs", ARGUMENT_TEXTS},
            {"session", ARGUMENT_COUNT},
            {"since", ARGUMENT_TEXT},
            {"force", ARGUMENT_BOOLEAN},
            {"dry_run", ARGUMENT_BOOLEAN},
            {0},
        },
    .traits = TOOL_DESTRUCTIVE,
    .check = check,
    .start = undo_run_for_person,
};

static void on_done(struct caller *caller, const struct call *call)
{
    struct request *request = (struct request *)caller;
    struct json *result = json_new_object();
    json_set_int(result, "run", call->run);
    json_set_string(result, "text", buf_text(&call->result.out));
    json_set_string(result, "error", call->result.error);
    json_set(result, "notices", json_new_strings(&call->result.notices));
    request->mcp->sink->answered(request->mcp->sink, call->result.duration >= 0);
    request_answer(request, result);
}

static void on_progress(struct caller *caller, const char *message)
{
    struct mcp_sink *sink = ((struct request *)caller)->mcp->sink;
    struct json *params = json_new_object();
    json_set_string(params, "message", message);
    sink->send(sink, jsonrpc_request(NULL, "notifications/progress", params));
}

void undo_serve(struct request *request, struct json *params)
{
    if (!request->mcp->streams_input || json_type(params) != JSON_OBJECT) {
        request_refuse(request, JSONRPC_METHOD_NOT_FOUND, NULL,
                       "Method not found: that one is for `sandboxctl undo`");
        return;
    }
    request->caller = (struct caller){.done = on_done, .progress = on_progress};
    struct call_request call = {
        .tool = &command, .arguments = json_copy(params), .judged_as = "write_file"};
    dispatch_call(request->mcp->session, &call, &request->caller);
}

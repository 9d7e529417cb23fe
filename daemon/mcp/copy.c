#include "daemon/mcp/copy.h"

#include <string.h>

#include "base/text.h"
#include "daemon/run/executor.h"
#include "proto/copy.h"
#include "proto/hello.h"

/* "host" is the client's path, for the record only. "inside" is for the policy. */
static const struct argument arguments[] = {
    {"path", ARGUMENT_TEXT, .required = true},
    {"name", ARGUMENT_TEXT, .required = true},
    {"host", ARGUMENT_TEXT, .required = true},
    {"inside", ARGUMENT_TEXT},
    {0},
};

/* These are not in the table of tools, so no model can call them. */
static const struct tool copy_in_tool = {
    .name = "copy_in",
    .arguments = arguments,
    .traits = TOOL_DESTRUCTIVE,
    .subject = "path",
    .start = executor_start_copy,
    .operation = "copy to",
};

static const struct tool copy_out_tool = {
    .name = "copy_out",
    .arguments = arguments,
    .traits = TOOL_READ_ONLY,
    .subject = "path",
    .start = executor_start_copy,
    .operation = "copy",
};

static struct mcp_sink *sink_of(struct caller *caller)
{
    return ((struct request *)caller)->mcp->sink;
}

static void on_done(struct caller *caller, const struct call *call)
{
    struct json *result = json_new_object();
    json_set_string(result, "error", call->result.error);
    json_set(result, "notices", json_new_strings(&call->result.notices));
    sink_of(caller)->answered(sink_of(caller), call->result.duration >= 0);
    request_answer((struct request *)caller, result);
}

static void on_progress(struct caller *caller, const char *message)
{
    struct json *params = json_new_object();
    json_set_string(params, "message", message);
    sink_of(caller)->send(sink_of(caller), jsonrpc_request(NULL, "notifications/progress", params));
}

static bool on_output(struct caller *caller, bool is_stderr, const char *data, size_t length)
{
    struct mcp_sink *sink = sink_of(caller);
    if (!is_stderr)
        sink->send_block(sink, data, length);
    return !sink->is_behind(sink);
}

static void on_want_piece(struct caller *caller)
{
    sink_of(caller)->send(sink_of(caller), jsonrpc_request(NULL, HELLO_WANT_INPUT, NULL));
}

static void start(struct request *request, const struct tool *tool, const char *judged_as,
                  const struct json *params)
{
    if (!request->mcp->streams_input || !params) {
        request_refuse(request, JSONRPC_METHOD_NOT_FOUND, NULL,
                       "Method not found: that one is for `sandboxctl cp`");
        return;
    }
    request->caller = (struct caller){
        .done = on_done, .progress = on_progress, .output = on_output, .want_stdin = on_want_piece};
    struct call_request call = {
        .tool = tool, .arguments = json_copy(params), .judged_as = judged_as};
    dispatch_call(request->mcp->session, &call, &request->caller);
}

/* The path that the copy gets if "path" turns out to be a folder. */
static void add_path_inside(struct json *params)
{
    const char *path = json_get_string(params, "path");
    const char *name = json_get_string(params, "name");
    if (!path || !name)
        return;
    bool has_slash = text_equal(strrchr(path, '/'), "/");
    autofree char *inside = mem_printf("%s%s%s", path, has_slash ? "" : "/", name);
    json_set_string(params, "inside", inside);
}

void copy_in(struct request *request, struct json *params)
{
    if (!identity_is_owner(&request->mcp->session->identity))
        add_path_inside(params);
    start(request, &copy_in_tool, "write_file", params);
}

void copy_out(struct request *request, struct json *params)
{
    start(request, &copy_out_tool, "read_file", params);
}

void copy_take_block(struct mcp *mcp, const struct line *block)
{
    struct request *request = TAILQ_FIRST(&mcp->requests);
    struct call *call = request ? request->caller.call : NULL;
    if (call && call->tool == &copy_in_tool && block->length <= COPY_PIECE)
        call_give_stdin(call, block->text, block->length);
}

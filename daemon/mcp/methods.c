#include "daemon/mcp/methods.h"

#include "base/text.h"
#include "daemon/mcp/annotations.h"
#include "daemon/mcp/attach.h"
#include "daemon/mcp/copy.h"
#include "daemon/mcp/elicit.h"
#include "daemon/mcp/instructions.h"
#include "daemon/mcp/resources.h"
#include "daemon/mcp/undo.h"
#include "proto/attach.h"
#include "proto/copy.h"
#include "proto/hello.h"

#define CACHE_MS 60000 /* a reload can change a list */

static struct json *capabilities(void)
{
    struct json *offered = json_new_object();
    json_set(offered, "tools", json_new_object());
    json_set(offered, "resources", json_new_object());
    return offered;
}

static void answer_cacheable(struct request *request, struct json *result)
{
    if (request->revision->stateless) {
        json_set_int(result, "ttlMs", CACHE_MS);
        json_set_string(result, "cacheScope", "private");
    }
    request_answer(request, result);
}

const struct revision *methods_negotiate(const char *asked)
{
    const struct revision *revision = revision_find(asked);
    return revision && !revision->stateless ? revision : revision_newest(false);
}

static void initialize(struct request *request, struct json *params)
{
    struct mcp *mcp = request->mcp;
    const char *asked = json_get_string(params, "protocolVersion");
    if (!asked) {
        request_refuse(request, JSONRPC_INVALID_PARAMS, NULL,
                       "Invalid params: \"protocolVersion\" must be a string");
        return;
    }
    request->revision = mcp->revision = mcp->handshake = methods_negotiate(asked);
    mcp->can_elicit = elicit_is_possible(json_get(params, "capabilities"));
    session_name_client(mcp->session, json_get(params, "clientInfo"));

    struct json *result = json_new_object();
    json_set_string(result, "protocolVersion", mcp->handshake->name);
    json_set(result, "capabilities", capabilities());
    json_set(result, "serverInfo", revision_own_info());
    const struct client_hello *hello = mcp->session->hello;
    bool has_roots = json_get(json_get(params, "capabilities"), "roots");
    instructions_set(result, mcp->session->profile,
                     hello->is_project && !hello->folder && has_roots);
    request_answer(request, result);
}

static void discover(struct request *request, struct json *params)
{
    struct json *result = json_new_object();
    request->revision = revision_newest(true);
    json_set(result, "supportedVersions", revision_names());
    json_set(result, "capabilities", capabilities());
    instructions_set(result, request->mcp->session->profile, false);
    answer_cacheable(request, result);
}

static void ping(struct request *request, struct json *params)
{
    request_answer(request, json_new_object());
}

static void list_tools(struct request *request, struct json *params)
{
    const struct profile *profile = request->mcp->session->profile;
    struct json *result = json_new_object();
    struct json *list = json_set(result, "tools", json_new_array());
    for (const struct tool *const *tool = tools; *tool; tool++)
        if (profile_offers(profile, (*tool)->name))
            json_append(list, instructions_describe_tool(*tool, profile));
    annotations_settle(request, result, answer_cacheable);
}

static void call_tool(struct request *request, struct json *params)
{
    const char *name = json_get_string(params, "name");
    const struct tool *tool = tool_find(name);
    autojson struct json *arguments = json_take(params, "arguments");
    elicit_enable(request);
    if (json_string(arguments)) {
        autojson struct json *text = TAKE(arguments);
        if (json_parse(json_string(text), json_length(text), &arguments, NULL) < 0)
            arguments = TAKE(text);
    }
    if (json_type(arguments) == JSON_NULL) {
        json_free(arguments);
        arguments = json_new_object();
    }
    if (!name)
        request_refuse(request, JSONRPC_INVALID_PARAMS, NULL,
                       "Invalid params: \"name\" must be the name of a tool");
    else if (!tool)
        request_refuse(request, JSONRPC_INVALID_PARAMS, NULL,
                       "Unknown tool \"%.80s\"; tools/list names those that there are", name);
    else if (json_type(arguments) != JSON_OBJECT)
        request_refuse(request, JSONRPC_INVALID_PARAMS, NULL,
                       "Invalid params: \"arguments\" must be an object");
    else if (json_get_string(params, "requestState"))
        elicit_resume(request, tool, arguments, params);
    else
        request_call(request, tool, TAKE(arguments),
                     json_get(json_get(params, "_meta"), "progressToken"));
}

static const struct {
    const char *name;
    void (*serve)(struct request *request, struct json *params);
} methods[] = {
    {"tools/call", call_tool},
    {"tools/list", list_tools},
    {"resources/list", resources_list},
    {"resources/read", resources_read},
    {"resources/templates/list", resources_list_templates},
    {"initialize", initialize},
    {"server/discover", discover},
    {"ping", ping},
    {COPY_IN_METHOD, copy_in},
    {COPY_OUT_METHOD, copy_out},
    {ATTACH_SHELL_METHOD, attach_shell},
    {ATTACH_FORWARD_METHOD, attach_forward},
    {HELLO_UNDO, undo_serve},
};

void methods_dispatch(struct request *request, const char *method, struct json *params)
{
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        if (text_equal(method, methods[i].name)) {
            methods[i].serve(request, params);
            return;
        }
    }
    request_refuse(request, JSONRPC_METHOD_NOT_FOUND, NULL, "Method not found: %.80s", method);
}

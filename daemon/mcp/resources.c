#include "daemon/mcp/resources.h"

#include <curl/curl.h>
#include <string.h>

#include "base/text.h"
#include "daemon/codemode/manual.h"
#include "daemon/mcp/elicit.h"
#include "daemon/run/executor.h"
#include "daemon/workspace/storage.h"

#define PREFIX             "workspace:///"
#define RESOURCE_NOT_FOUND (-32002) /* the error code, before the stateless revision */

/* It prints the media type on a line, with ";base64" for bytes, and then the content. */
static const struct tool read_tool = {
    .name = "read_file",
    .arguments = (const struct argument[]){{"path", ARGUMENT_TEXT, .required = true},
                                           {"uri", ARGUMENT_TEXT, .required = true},
                                           {0}},
    .traits = TOOL_READ_ONLY,
    .subject = "path",
    .start = executor_start_resource,
    .operation = "load",
};

/* It prints an object: "files", each with "name", "quoted", "type" and "size"; and perhaps "next".
 */
static const struct tool list_tool = {
    .name = "list_files",
    .arguments =
        (const struct argument[]){{"path", ARGUMENT_TEXT}, {"offset", ARGUMENT_COUNT}, {0}},
    .traits = TOOL_READ_ONLY,
    .subject = "path",
    .start = executor_start_resource,
    .operation = "index",
};

/* Takes over `result` and `array`. Files change at any time, so a client may cache nothing. */
static void answer(struct request *request, struct json *result, const char *key,
                   struct json *array)
{
    json_set(result, key, array);
    if (request->revision->stateless) {
        json_set_int(result, "ttlMs", 0);
        json_set_string(result, "cacheScope", "private");
    }
    request_answer(request, result);
}

static int not_found_code(const struct request *request)
{
    return request->revision->stateless ? JSONRPC_INVALID_PARAMS : RESOURCE_NOT_FOUND;
}

/* A resource has no place for notices, so they wait for the result of a tool. */
static void conclude(struct request *request, const struct call *call)
{
    STRV_FOREACH (notice, &call->result.notices)
        session_notice(call->session, "%s", notice);
    request->mcp->sink->answered(request->mcp->sink, call->result.duration >= 0);
}

static void add_file(struct json *resources, const struct json *file)
{
    const char *quoted = json_get_string(file, "quoted");
    if (!quoted || !json_get_string(file, "name"))
        return;
    autofree char *uri = mem_printf(PREFIX "%s", quoted);
    struct json *entry = json_append(resources, json_new_object());
    json_set_string(entry, "uri", uri);
    json_set_string(entry, "name", json_get_string(file, "name"));
    json_set_string(entry, "mimeType", json_get_string(file, "type"));
    json_set_int(entry, "size", json_get_int(file, "size", 0));
}

static void on_listed(struct caller *caller, const struct call *call)
{
    struct request *request = (struct request *)caller;
    conclude(request, call);
    autojson struct json *page = NULL;
    if (call->result.error ||
        json_parse(buf_text(&call->result.out), call->result.out.length, &page, NULL) < 0) {
        request_refuse(request, JSONRPC_INTERNAL_ERROR, NULL, "Cannot list the workspace: %s",
                       call->result.error ? call->result.error : "the listing is damaged");
        return;
    }
    bool is_first = !json_get(call->arguments, "offset");
    struct json *resources = is_first ? manual_resources() : json_new_array();
    JSON_FOREACH (file, json_get(page, "files"))
        add_file(resources, file);
    struct json *result = json_new_object();
    json_set_string(result, "nextCursor", json_scalar(json_get(page, "next")));
    answer(request, result, "resources", resources);
}

static bool is_blank(const struct workspace *workspace)
{
    const struct storage *storage = workspace->storage;
    return !workspace_sandbox(workspace) && !storage->has_copy && !storage->type->outlives_sandbox;
}

/* Clients list resources unasked, as they start. That must not take a sandbox to find nothing in
 * it, nor put a question to a person. */
static bool should_list_files(const struct session *session, const struct json *arguments)
{
    return !session->withdrawn && !is_blank(session->workspace) &&
           profile_offers(session->profile, read_tool.name) &&
           profile_judge(session->profile, &list_tool, list_tool.name, arguments, false).action ==
               ACTION_ALLOW;
}

void resources_list(struct request *request, struct json *params)
{
    const char *cursor = json_get_string(params, "cursor");
    char *end = NULL;
    long long offset = cursor ? strtoll(cursor, &end, 10) : 0;
    if (cursor && (*end || offset < 1 || offset > INT32_MAX)) {
        request_refuse(request, JSONRPC_INVALID_PARAMS, NULL,
                       "Invalid params: \"cursor\" must be the nextCursor of an earlier page");
        return;
    }
    autojson struct json *arguments = json_new_object();
    json_set_string(arguments, "path", ".");
    json_set(arguments, "offset", cursor ? json_new_int(offset) : NULL);
    if (!should_list_files(request->mcp->session, arguments)) {
        answer(request, json_new_object(), "resources",
               cursor ? json_new_array() : manual_resources());
        return;
    }
    request->caller.done = on_listed;
    dispatch_call(request->mcp->session,
                  &(struct call_request){.tool = &list_tool, .arguments = TAKE(arguments)},
                  &request->caller);
}

void resources_list_templates(struct request *request, struct json *params)
{
    struct json *templates = json_new_array();
    if (profile_offers(request->mcp->session->profile, read_tool.name)) {
        struct json *entry = json_append(templates, json_new_object());
        json_set_string(entry, "uriTemplate", PREFIX "{+path}");
        json_set_string(entry, "name", "workspace-file");
        json_set_string(entry, "description", "A file in /workspace");
    }
    answer(request, json_new_object(), "resourceTemplates", templates);
}

static void on_read(struct caller *caller, const struct call *call)
{
    struct request *request = (struct request *)caller;
    const struct result *result = &call->result;
    conclude(request, call);
    const char *text = buf_text(&result->out);
    size_t head = strcspn(text, "\n");
    if (result->error || !text[head]) {
        request_refuse(request, not_found_code(request), NULL, "%s",
                       result->error ? result->error : "The sandbox sent no content");
        return;
    }
    size_t type = strcspn(text, ";\n");
    struct json *contents = json_new_array();
    struct json *entry = json_append(contents, json_new_object());
    json_set_string(entry, "uri", json_get_string(call->arguments, "uri"));
    json_set(entry, "mimeType", json_new_bytes(text, type));
    json_set(entry, type < head ? "blob" : "text",
             json_new_bytes(text + head + 1, result->out.length - head - 1));
    answer(request, json_new_object(), "contents", contents);
}

/* The policy sees the decoded path, so that an escape cannot hide a name from a rule. */
static void read_file(struct request *request, const char *uri)
{
    int length = 0;
    char *path = curl_easy_unescape(NULL, text_after(uri, PREFIX), 0, &length);
    struct json *arguments = json_new_object();
    json_set(arguments, "path", json_new_bytes(path, (size_t)length));
    json_set_string(arguments, "uri", uri);
    curl_free(path);

    if (!request->revision->stateless) /* there, only a tool's call can be resumed */
        elicit_enable(request);
    request->caller.done = on_read;
    dispatch_call(request->mcp->session,
                  &(struct call_request){.tool = &read_tool, .arguments = arguments},
                  &request->caller);
}

void resources_read(struct request *request, struct json *params)
{
    const char *uri = json_get_string(params, "uri");
    struct json *contents = manual_contents(uri);
    if (contents)
        answer(request, json_new_object(), "contents", contents);
    else if (!uri)
        request_refuse(request, JSONRPC_INVALID_PARAMS, NULL,
                       "Invalid params: \"uri\" must be a string");
    else if (text_after(uri, PREFIX))
        read_file(request, uri);
    else
        request_refuse(request, not_found_code(request), NULL,
                       "Unknown resource \"%.200s\"; resources/list names those that there are",
                       uri);
}

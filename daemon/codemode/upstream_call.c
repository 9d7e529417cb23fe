#include "daemon/codemode/upstream_call.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/utf8.h"

#define RECORDED_MAX (64 * KIB) /* of a result's text */
#define ERROR_MAX    (1 * KIB)
#define ROUNDS_MAX   8

struct inner {
    struct task task;
    struct caller caller;
    struct server_wait wait;
    struct question question;
    struct call *parent;
    struct call *call; /* from its start */

    struct server *server;
    char *server_name;
    char *tool_name;
    struct json *arguments; /* until it is submitted */
    bool relisted;
    double started;
    unsigned rounds;
};

static void release(struct inner *inner)
{
    json_free(inner->arguments);
    free(inner->server_name);
    free(inner->tool_name);
    free(inner);
}

static void finish(struct inner *inner)
{
    inner->call->result.duration = clock_now() - inner->started;
    server_note_use(inner->server, inner->call->result.payload != NULL);
    call_finish(inner->call);
}

static void fail(struct inner *inner, const char *why)
{
    result_fail(&inner->call->result, STATUS_ERROR, "%s: %s", inner->call->name, why);
    finish(inner);
}

/* The audit gets the start of the result's text, without the server's secrets. */
static void summarise(struct result *result, const struct definition *definition)
{
    autobuf struct buf text = {0};
    JSON_FOREACH (block, json_get(result->payload, "content")) {
        const struct json *words = json_get(block, "text");
        size_t length = json_string(words) ? json_length(words) : 0;
        result->out_bytes += length + (length && text.length);
        if (!length || text.length > RECORDED_MAX)
            continue;
        buf_add_text(&text, text.length ? "\n" : "");
        buf_add(&text, json_string(words), length < 2 * RECORDED_MAX ? length : 2 * RECORDED_MAX);
    }
    if (!text.length && json_get(result->payload, "structuredContent")) {
        json_write(&text, json_get(result->payload, "structuredContent"));
        result->out_bytes = text.length;
        buf_truncate(&text, 2 * RECORDED_MAX);
    }
    struct buf *out = &result->out;
    secrets_redact(definition->secrets, out, buf_text(&text), text.length);
    buf_truncate(out, utf8_floor(buf_text(out), out->length, RECORDED_MAX));
    if (json_true(json_get(result->payload, "isError")))
        result_fail(result, STATUS_ERROR, "The tool reported an error: %.*s",
                    (int)utf8_floor(buf_text(out), out->length, ERROR_MAX), buf_text(out));
}

/* `state` is what the server gave us to come back with, or NULL. */
static void ask(struct inner *inner, const struct json *state)
{
    const struct json *tool = tool_list_find(server_tool_list(inner->server), inner->tool_name);
    struct json *params = json_new_object();
    json_set_string(params, "name", inner->tool_name);
    json_set(params, "arguments", json_copy(inner->call->arguments));
    json_set(params, "requestState", json_copy(state));
    struct error err;
    if (conversation_ask(server_conversation(inner->server), &inner->question, "tools/call", params,
                         json_get(tool, "inputSchema"), &err) < 0)
        fail(inner, err.text);
}

static void on_answer(struct question *question, struct json *answer, const char *error)
{
    struct inner *inner = CONTAINER_OF(question, struct inner, question);
    autojson struct json *result = answer;
    if (error) {
        fail(inner, error);
    } else if (!text_equal(json_get_string(result, "resultType"), "input_required")) {
        inner->call->result.payload = TAKE(result);
        summarise(&inner->call->result, server_definition(inner->server));
        finish(inner);
    } else if (json_length(json_get(result, "inputRequests")) || ++inner->rounds > ROUNDS_MAX) {
        fail(inner, "it wants input from a user or a model, which sandboxed code cannot give");
    } else {
        ask(inner, json_get(result, "requestState"));
    }
}

static void on_running(void *context, const char *error)
{
    if (error)
        fail(context, error);
    else
        ask(context, NULL);
}

static void stop(struct call *call)
{
    struct inner *inner = call->work;
    server_withdraw(&inner->wait);
    conversation_withdraw(&inner->question);
    server_mark_stuck(inner->server);
    finish(inner);
}

static void start(struct call *call)
{
    static const struct call_ops ops = {.stop = stop};
    struct inner *inner = CONTAINER_OF(call->caller, struct inner, caller);
    inner->call = call;
    inner->started = clock_now();
    call_begin(call, CALL_RUNNING, &ops, inner);
    inner->wait.over = on_running;
    /* The server may have been stopped while the call waited for approval. */
    if (server_conversation(inner->server))
        ask(inner, NULL);
    else
        server_await(inner->server, &inner->wait);
}

static void on_done(struct caller *caller, const struct call *call)
{
    struct inner *inner = CONTAINER_OF(caller, struct inner, caller);
    const struct result *result = &call->result;
    task_answer(&inner->task, result->payload, result->payload ? NULL : result->error);
    release(inner);
}

static const struct tool harmless = {"upstream", .traits = TOOL_OPEN_WORLD, .start = start};
static const struct tool destructive = {"upstream", .traits = TOOL_OPEN_WORLD | TOOL_DESTRUCTIVE,
                                        .start = start};

static void submit(struct inner *inner, struct call_request request)
{
    autofree char *name = mem_printf("%s/%s", inner->server_name, inner->tool_name);
    request.name = name;
    request.arguments = TAKE(inner->arguments);
    request.parent = inner->parent;
    dispatch_call(inner->parent->session, &request, &inner->caller);
}

static void refuse(struct inner *inner, enum status status, const char *why)
{
    submit(inner, (struct call_request){&harmless, .refusal = status, .why = why});
}

/* Policy could not know what such a tool does, so it is not passed on. */
static void refuse_unlisted(struct inner *inner)
{
    struct text_nearest nearest = {.typed = inner->tool_name};
    JSON_FOREACH (tool, server_tool_list(inner->server)->tools)
        text_nearest_offer(&nearest, json_get_string(tool, "alias"));
    autofree char *hint = nearest.best ? mem_printf("did you mean '%s'?", nearest.best) : NULL;
    autofree char *why = mem_printf("Tool '%s' not found for server %s; %s", inner->tool_name,
                                    inner->server_name, hint ? hint : "it has no tools");
    refuse(inner, STATUS_INVALID, why);
}

static void refuse_switched_off(struct inner *inner, const char *reason)
{
    autofree char *why =
        mem_printf("The user has switched off the tool '%s': %s in the entry of server %s",
                   inner->tool_name, reason, inner->server_name);
    refuse(inner, STATUS_DENIED, why);
}

static void on_listed(void *context, const char *error)
{
    struct inner *inner = context;
    const struct json *tool = tool_list_find(server_tool_list(inner->server), inner->tool_name);
    const char *why_off = tool_list_why_off(server_tool_list(inner->server), inner->tool_name);
    if (error) {
        refuse(inner, STATUS_ERROR, error);
    } else if (why_off) {
        refuse_switched_off(inner, why_off);
    } else if (tool) {
        mem_replace(&inner->tool_name, json_get_string(tool, "name"));
        bool destroys = tool_list_is_destructive(tool);
        submit(inner, (struct call_request){.tool = destroys ? &destructive : &harmless});
    } else if (inner->relisted) {
        refuse_unlisted(inner);
    } else { /* the server may not have announced a change to its tools */
        inner->relisted = true;
        server_invalidate_tools(inner->server);
        server_await(inner->server, &inner->wait);
    }
}

/* Records a call that ended before its server had listed the tool. */
static void record_unsent(struct inner *inner, const char *reason)
{
    struct strv *notices = &inner->parent->result.notices;
    autofree char *delay = server_explain_delay(inner->server);
    if (delay && !strv_contains(notices, delay))
        STRV_ADD(notices, delay);

    refuse(inner, STATUS_CANCELLED, reason);
}

static void abandon(struct task *task, const char *reason)
{
    struct inner *inner = (struct inner *)task;
    server_withdraw(&inner->wait);
    if (inner->arguments)
        record_unsent(inner, reason);
    call_abandon(&inner->caller, reason);
    release(inner);
}

static bool is_name(const struct json *name, size_t most)
{
    return json_is_text(name) && json_length(name) > 0 && json_length(name) <= most;
}

void upstream_call(struct requests *requests, int64_t id, const struct json *request)
{
    const struct json *text = json_get(request, "arguments");
    autojson struct json *arguments = NULL;
    struct error err;
    if (json_string(text) &&
        json_parse(json_string(text), json_length(text), &arguments, &err) < 0) {
        error_wrap(&err, 0, "The arguments cannot be sent");
        task_reply(requests, id, NULL, err.text);
        return;
    }
    if (!is_name(json_get(request, "server"), DEFINITION_NAME_MAX) ||
        !is_name(json_get(request, "tool"), TOOL_LIST_NAME_MAX) ||
        json_type(arguments) != JSON_OBJECT) {
        task_reply(requests, id, NULL,
                   "A call takes a server's name, a tool's name and a dict of arguments");
        return;
    }
    const char *named = json_get_string(request, "server");
    const struct server_list_entry *entry = task_find_server(requests, named, &err);
    struct inner *inner = mem_alloc(sizeof *inner);
    task_open(&inner->task, requests, id, abandon);
    inner->task.cancellable = true;
    inner->parent = requests->call;
    inner->caller.done = on_done;
    inner->wait = (struct server_wait){.over = on_listed, .context = inner};
    inner->question.answered = on_answer;
    inner->server_name = mem_strdup(entry ? entry->name : named);
    inner->tool_name = mem_strdup(json_get_string(request, "tool"));
    inner->arguments = TAKE(arguments);
    if (!entry) {
        refuse(inner, STATUS_DENIED, err.text);
        return;
    }
    inner->server = task_server(requests, entry);
    server_await(inner->server, &inner->wait);
}

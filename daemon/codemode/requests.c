#include "daemon/codemode/requests.h"

#include <errno.h>

#include "base/text.h"
#include "daemon/codemode/docs.h"
#include "daemon/codemode/saved.h"
#include "daemon/codemode/search.h"
#include "daemon/codemode/upstream_call.h"

static const struct operation {
    const char *name;
    task_operation *serve;
    bool is_call; /* it makes a row in the audit */
    bool needs_lineup;
} operations[] = {
    {"call", inner_call, .is_call = true, .needs_lineup = true},
    {"save", saved_add, .is_call = true},
    {"saved", saved_load},
    {"search", search_tools, .needs_lineup = true},
    {"servers", docs_list_servers, .needs_lineup = true},
    {"describe", docs_describe_server, .needs_lineup = true},
    {"manual", docs_show_manual},
};

static double limit(const struct bridge *bridge, const char *name)
{
    return settings_number(bridge->call->profile->settings, name);
}

/* A request that waits for the lineup to be read. */
struct deferred {
    struct task task;
    const struct operation *operation;
    struct json *request;
};

static void free_deferred(struct task *task, const char *reason)
{
    struct deferred *deferred = (struct deferred *)task;
    json_free(deferred->request);
    free(deferred);
}

static void serve_deferred(void *context, struct lineup *lineup)
{
    struct bridge *bridge = context;
    bridge->reader = NULL;
    bridge->lineup = lineup;
    LIST_EACH_SAFE (struct task, task, &bridge->tasks) {
        if (task->abandon != free_deferred)
            continue;
        struct deferred *deferred = (struct deferred *)task;
        task_close(task);
        deferred->operation->serve(bridge, task->id, deferred->request);
        free_deferred(task, NULL);
    }
}

static int read_lineup(struct bridge *bridge, lineup_read *done, struct error *err)
{
    const struct session *session = bridge->call->session;
    const struct config *config = session->daemon->config;
    const struct spec *spec = bridge->call->profile->spec;
    struct surroundings surroundings =
        surroundings_of(identity_is_owner(&session->identity), session->hello,
                        spec_writes_to_host(spec) ? spec->workspace_folder : NULL);
    bridge->reader = lineup_reader_start(session->daemon->site.loop,
                                         settings_get(config->settings, "mcpServers"), config->path,
                                         &surroundings, done, bridge, err);
    return bridge->reader ? 0 : -EAGAIN;
}

static void defer(struct bridge *bridge, int64_t id, const struct operation *operation,
                  const struct json *request)
{
    struct error err;
    if (!bridge->reader && read_lineup(bridge, serve_deferred, &err) < 0) {
        task_reply(bridge, id, NULL, err.text);
        return;
    }
    struct deferred *deferred = mem_alloc(sizeof *deferred);
    task_open(&deferred->task, bridge, id, free_deferred);
    deferred->operation = operation;
    deferred->request = json_copy(request);
}

static void check_named_servers(void *context, struct lineup *lineup)
{
    struct bridge *bridge = context;
    struct call *call = bridge->call;
    bridge->reader = NULL;
    bridge->lineup = lineup;
    struct error err;
    JSON_FOREACH (name, json_get(call->arguments, "servers")) {
        if (!lineup_find(lineup, json_string(name), &err)) {
            docs_report_faults(bridge);
            call_stop(call, STATUS_ERROR, err.text);
            return;
        }
    }
    bridge->ready(bridge->context);
}

struct bridge *bridge_new(struct call *call, void (*ready)(void *context), void *context)
{
    struct bridge *bridge = mem_alloc(sizeof *bridge);
    *bridge = (struct bridge){.call = call, .ready = ready, .context = context};
    TAILQ_INIT(&bridge->tasks);

    struct error err;
    if (json_length(json_get(call->arguments, "servers")) &&
        read_lineup(bridge, check_named_servers, &err) < 0) {
        result_fail(&call->result, STATUS_ERROR, "%s", err.text);
        bridge_free(bridge);
        return NULL;
    }
    return bridge;
}

bool bridge_is_ready(const struct bridge *bridge)
{
    return !bridge || !bridge->reader;
}

static void abandon(struct task *task, const char *reason)
{
    task_close(task);
    task->abandon(task, reason);
}

void bridge_free(struct bridge *bridge)
{
    if (!bridge)
        return;
    while (!TAILQ_EMPTY(&bridge->tasks))
        abandon(TAILQ_FIRST(&bridge->tasks), "The run that made this call has ended");
    offload_abandon(bridge->reader);
    lineup_free(bridge->lineup);
    free(bridge);
}

void bridge_brief(struct bridge *bridge, struct json *request)
{
    struct json *aliases = json_set(request, "servers", json_new_object());
    JSON_FOREACH (name, json_get(bridge->call->arguments, "servers")) {
        const struct lineup_entry *entry = lineup_find(bridge->lineup, json_string(name), NULL);
        json_set_string(aliases, entry->name, entry->alias);
    }
    json_set_int(request, "window", (int64_t)limit(bridge, "limits.inner_parallel"));
    if (json_true(settings_get(bridge->call->profile->settings, "saved_tools")))
        json_set_bool(request, "saved_tools", true);
}

static void cancel(struct bridge *bridge, int64_t id)
{
    static const char reason[] = "The code cancelled this call";
    LIST_EACH (struct task, task, &bridge->tasks) {
        if (task->id == id && task->cancellable) {
            abandon(task, reason);
            task_reply(bridge, id, NULL, reason);
            return;
        }
    }
}

static int admit(struct bridge *bridge, const struct operation *operation, struct error *err)
{
    if (!operation)
        return error_set(err, ENOSYS, "The daemon knows no such request");
    if (bridge->call->result.status >= STATUS_CANCELLED)
        return error_set(err, ECANCELED, "This run is being stopped");
    if ((double)bridge->open >= limit(bridge, "limits.inner_parallel"))
        return error_set(err, EAGAIN, "%zu requests are under way already (limits.inner_parallel)",
                         bridge->open);
    if (operation->is_call && (double)bridge->calls >= limit(bridge, "limits.inner_calls"))
        return error_set(err, EDQUOT,
                         "This run has reached its limit of %.0f calls to MCP servers. Split the "
                         "work over several runs, or raise limits.inner_calls.",
                         limit(bridge, "limits.inner_calls"));
    bridge->calls += operation->is_call;
    return 0;
}

void bridge_serve(struct bridge *bridge, struct job *job, const struct json *request)
{
    const char *name = json_get_string(request, "op");
    int64_t id = json_get_int(request, "id", 0);
    const struct operation *operation = NULL;
    for (size_t i = 0; i < COUNT_OF(operations); i++)
        operation = text_equal(name, operations[i].name) ? &operations[i] : operation;

    struct error err;
    bridge->job = job;
    if (text_equal(name, "cancel"))
        cancel(bridge, id);
    else if (admit(bridge, operation, &err) < 0)
        task_reply(bridge, id, NULL, err.text);
    else if (operation->needs_lineup && !bridge->lineup)
        defer(bridge, id, operation, request);
    else
        operation->serve(bridge, id, request);
}

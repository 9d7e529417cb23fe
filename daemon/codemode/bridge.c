#include "daemon/codemode/bridge.h"

#include <errno.h>

#include "base/text.h"
#include "daemon/codemode/docs.h"
#include "daemon/codemode/inner.h"
#include "daemon/codemode/saved.h"
#include "daemon/codemode/search.h"

static const struct operation {
    const char *name;
    task_operation *serve;
    bool is_call; /* it makes a row in the audit */
} operations[] = {
    {"call", inner_call, true},
    {"save", saved_add, true},
    {"saved", saved_load, false},
    {"search", search_tools, false},
    {"servers", docs_list_servers, false},
    {"describe", docs_describe_server, false},
    {"manual", docs_show_manual, false},
};

static double limit(const struct bridge *bridge, const char *name)
{
    return settings_number(bridge->call->profile->settings, name);
}

struct bridge *bridge_new(struct call *call)
{
    struct bridge *bridge = mem_alloc(sizeof *bridge);
    bridge->call = call;
    TAILQ_INIT(&bridge->tasks);

    struct error err;
    const struct json *names = json_get(call->arguments, "servers");
    JSON_FOREACH (name, names) {
        if (!lineup_find(task_lineup(bridge), json_string(name), &err)) {
            result_fail(&call->result, STATUS_ERROR, "%s", err.text);
            docs_report_faults(bridge);
            bridge_free(bridge);
            return NULL;
        }
    }
    return bridge;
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
    else
        operation->serve(bridge, id, request);
}

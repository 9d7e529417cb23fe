#include "daemon/codemode/bridge.h"

#include <errno.h>

#include "base/text.h"
#include "daemon/codemode/docs.h"
#include "daemon/codemode/inner.h"
#include "daemon/codemode/saved.h"
#include "daemon/codemode/search.h"

struct bridge {
    struct scope scope;
};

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

static double limit(const struct scope *scope, const char *name)
{
    return settings_number(scope->call->profile->settings, name);
}

struct bridge *bridge_new(struct call *call)
{
    struct bridge *bridge = mem_alloc(sizeof *bridge);
    bridge->scope.call = call;
    TAILQ_INIT(&bridge->scope.tasks);

    struct error err;
    const struct json *names = json_get(call->arguments, "servers");
    JSON_FOREACH (name, names) {
        if (!lineup_find(task_lineup(&bridge->scope), json_string(name), &err)) {
            result_fail(&call->result, STATUS_ERROR, "%s", err.text);
            docs_report_faults(&bridge->scope);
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
    while (!TAILQ_EMPTY(&bridge->scope.tasks))
        abandon(TAILQ_FIRST(&bridge->scope.tasks), "The run that made this call has ended");
    lineup_free(bridge->scope.lineup);
    free(bridge);
}

void bridge_brief(struct bridge *bridge, struct json *request)
{
    struct scope *scope = &bridge->scope;
    struct json *aliases = json_set(request, "servers", json_new_object());
    JSON_FOREACH (name, json_get(scope->call->arguments, "servers")) {
        const struct lineup_entry *entry = lineup_find(scope->lineup, json_string(name), NULL);
        json_set_string(aliases, entry->name, entry->alias);
    }
    json_set_int(request, "window", (int64_t)limit(scope, "limits.inner_parallel"));
    if (json_true(settings_get(scope->call->profile->settings, "saved_tools")))
        json_set_bool(request, "saved_tools", true);
}

static void cancel(struct scope *scope, int64_t id)
{
    static const char reason[] = "The code cancelled this call";
    LIST_EACH (struct task, task, &scope->tasks) {
        if (task->id == id && task->cancellable) {
            abandon(task, reason);
            task_reply(scope, id, NULL, reason);
            return;
        }
    }
}

static int admit(struct scope *scope, const struct operation *operation, struct error *err)
{
    if (!operation)
        return error_set(err, ENOSYS, "The daemon knows no such request");
    if (scope->call->result.status >= STATUS_CANCELLED)
        return error_set(err, ECANCELED, "This run is being stopped");
    if ((double)scope->open >= limit(scope, "limits.inner_parallel"))
        return error_set(err, EAGAIN, "%zu requests are under way already (limits.inner_parallel)",
                         scope->open);
    if (operation->is_call && (double)scope->calls >= limit(scope, "limits.inner_calls"))
        return error_set(err, EDQUOT,
                         "This run has reached its limit of %.0f calls to MCP servers. Split the "
                         "work over several runs, or raise limits.inner_calls.",
                         limit(scope, "limits.inner_calls"));
    scope->calls += operation->is_call;
    return 0;
}

void bridge_serve(struct bridge *bridge, struct job *job, const struct json *request)
{
    struct scope *scope = &bridge->scope;
    const char *name = json_get_string(request, "op");
    int64_t id = json_get_int(request, "id", 0);
    const struct operation *operation = NULL;
    for (size_t i = 0; i < COUNT_OF(operations); i++)
        operation = text_equal(name, operations[i].name) ? &operations[i] : operation;

    struct error err;
    scope->job = job;
    if (text_equal(name, "cancel"))
        cancel(scope, id);
    else if (admit(scope, operation, &err) < 0)
        task_reply(scope, id, NULL, err.text);
    else
        operation->serve(scope, id, request);
}

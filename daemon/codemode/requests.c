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
    bool needs_server_list;
} operations[] = {
    {"call", upstream_call, .is_call = true, .needs_server_list = true},
    {"save", saved_add, .is_call = true},
    {"saved", saved_load},
    {"search", search_tools, .needs_server_list = true},
    {"servers", docs_list_servers, .needs_server_list = true},
    {"describe", docs_describe_server, .needs_server_list = true},
    {"manual", docs_show_manual},
};

static double limit(const struct requests *requests, const char *name)
{
    return settings_number(requests->call->profile->settings, name);
}

/* A request that waits for the server list to be read. */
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

static void serve_deferred(void *context, struct server_list *server_list)
{
    struct requests *requests = context;
    requests->reader = NULL;
    requests->server_list = server_list;
    LIST_EACH_SAFE (struct task, task, &requests->tasks) {
        if (task->abandon != free_deferred)
            continue;
        struct deferred *deferred = (struct deferred *)task;
        task_close(task);
        deferred->operation->serve(requests, task->id, deferred->request);
        free_deferred(task, NULL);
    }
}

static int read_server_list(struct requests *requests, server_list_read *done, struct error *err)
{
    const struct session *session = requests->call->session;
    const struct config *config = session->env->config;
    const struct spec *spec = requests->call->profile->spec;
    struct client_env client_env = client_env_of(
        identity_is_owner(&session->identity), session->hello->env, session->hello->cwd,
        spec_writes_to_host(spec) ? spec->workspace_folder : NULL);
    requests->reader =
        server_list_reader_start(session->env->loop, settings_get(config->settings, "mcpServers"),
                                 config->path, &client_env, done, requests, err);
    return requests->reader ? 0 : -EAGAIN;
}

static void defer(struct requests *requests, int64_t id, const struct operation *operation,
                  const struct json *request)
{
    struct error err;
    if (!requests->reader && read_server_list(requests, serve_deferred, &err) < 0) {
        task_reply(requests, id, NULL, err.text);
        return;
    }
    struct deferred *deferred = mem_alloc(sizeof *deferred);
    task_open(&deferred->task, requests, id, free_deferred);
    deferred->operation = operation;
    deferred->request = json_copy(request);
}

static void check_named_servers(void *context, struct server_list *server_list)
{
    struct requests *requests = context;
    struct call *call = requests->call;
    requests->reader = NULL;
    requests->server_list = server_list;
    struct error err;
    JSON_FOREACH (name, json_get(call->arguments, "servers")) {
        if (!server_list_find(server_list, json_string(name), &err)) {
            docs_report_faults(requests);
            call_stop(call, STATUS_ERROR, err.text);
            return;
        }
    }
    requests->ready(requests->context);
}

struct requests *requests_new(struct call *call, void (*ready)(void *context), void *context)
{
    struct requests *requests = mem_alloc(sizeof *requests);
    *requests = (struct requests){.call = call, .ready = ready, .context = context};
    TAILQ_INIT(&requests->tasks);

    struct error err;
    if (json_length(json_get(call->arguments, "servers")) &&
        read_server_list(requests, check_named_servers, &err) < 0) {
        result_fail(&call->result, STATUS_ERROR, "%s", err.text);
        requests_free(requests);
        return NULL;
    }
    return requests;
}

bool requests_is_ready(const struct requests *requests)
{
    return !requests || !requests->reader;
}

static void abandon(struct task *task, const char *reason)
{
    task_close(task);
    task->abandon(task, reason);
}

void requests_free(struct requests *requests)
{
    if (!requests)
        return;
    while (!TAILQ_EMPTY(&requests->tasks))
        abandon(TAILQ_FIRST(&requests->tasks), "The run that made this call has ended");
    offload_abandon(requests->reader);
    server_list_free(requests->server_list);
    free(requests);
}

void requests_brief(struct requests *requests, struct json *request)
{
    struct json *aliases = json_set(request, "servers", json_new_object());
    JSON_FOREACH (name, json_get(requests->call->arguments, "servers")) {
        const struct server_list_entry *entry =
            server_list_find(requests->server_list, json_string(name), NULL);
        json_set_string(aliases, entry->name, entry->alias);
    }
    json_set_int(request, "window", (int64_t)limit(requests, "limits.inner_parallel"));
    if (json_true(settings_get(requests->call->profile->settings, "saved_tools")))
        json_set_bool(request, "saved_tools", true);
}

static void cancel(struct requests *requests, int64_t id)
{
    static const char reason[] = "The code cancelled this call";
    LIST_EACH (struct task, task, &requests->tasks) {
        if (task->id == id && task->cancellable) {
            abandon(task, reason);
            task_reply(requests, id, NULL, reason);
            return;
        }
    }
}

static int admit(struct requests *requests, const struct operation *operation, struct error *err)
{
    if (!operation)
        return error_set(err, ENOSYS, "The daemon knows no such request");
    if (requests->call->result.status >= STATUS_CANCELLED)
        return error_set(err, ECANCELED, "This run is being stopped");
    if ((double)requests->open >= limit(requests, "limits.inner_parallel"))
        return error_set(err, EAGAIN, "%zu requests are under way already (limits.inner_parallel)",
                         requests->open);
    if (operation->is_call && (double)requests->calls >= limit(requests, "limits.inner_calls"))
        return error_set(err, EDQUOT,
                         "This run has reached its limit of %.0f calls to MCP servers. Split the "
                         "work over several runs, or raise limits.inner_calls.",
                         limit(requests, "limits.inner_calls"));
    requests->calls += operation->is_call;
    return 0;
}

void requests_serve(struct requests *requests, struct job *job, const struct json *request)
{
    const char *name = json_get_string(request, "op");
    int64_t id = json_get_int(request, "id", 0);
    const struct operation *operation = NULL;
    for (size_t i = 0; i < COUNT_OF(operations); i++)
        operation = text_equal(name, operations[i].name) ? &operations[i] : operation;

    struct error err;
    requests->job = job;
    if (text_equal(name, "cancel"))
        cancel(requests, id);
    else if (admit(requests, operation, &err) < 0)
        task_reply(requests, id, NULL, err.text);
    else if (operation->needs_server_list && !requests->server_list)
        defer(requests, id, operation, request);
    else
        operation->serve(requests, id, request);
}

#include "daemon/codemode/docs.h"

#include "daemon/codemode/manual.h"

struct lookup {
    struct task task;
    struct server_wait wait;
    const struct server_list_entry *entry;
    struct server *server;
};

static struct json *identify(const struct server_list_entry *entry)
{
    struct json *row = json_new_object();
    json_set_string(row, "name", entry->name);
    json_set_string(row, "alias", entry->alias);
    json_set_string(row, "description", entry->definition->description);
    return row;
}

void docs_report_faults(struct requests *requests)
{
    struct session *session = requests->call->session;
    SERVER_LIST_EACH (entry, task_server_list(requests)) {
        autofree char *words = entry->faulty ? server_list_explain(entry) : NULL;
        if (words)
            session_notice_once(session, words);
    }
}

void docs_list_servers(struct requests *requests, int64_t id, const struct json *request)
{
    autojson struct json *rows = json_new_array();
    SERVER_LIST_EACH (entry, task_server_list(requests))
        if (entry->definition)
            json_append(rows, identify(entry));
    docs_report_faults(requests);
    task_reply(requests, id, rows, NULL);
}

static void on_listed(void *context, const char *error)
{
    autofree struct lookup *lookup = context;
    const struct definition *definition = lookup->entry->definition;
    autojson struct json *row = identify(lookup->entry);
    json_set(row, "cwd",
             definition->own_folder ? json_new_string(definition->folder) : json_new_null());
    json_set(row, "tools", json_copy(server_tool_list(lookup->server)->tools));
    task_answer(&lookup->task, row, error);
}

static void abandon(struct task *task, const char *reason)
{
    autofree struct lookup *lookup = (struct lookup *)task;
    server_withdraw(&lookup->wait);
}

void docs_describe_server(struct requests *requests, int64_t id, const struct json *request)
{
    struct error err;
    const char *name = json_get_string(request, "server");
    const struct server_list_entry *entry = task_find_server(requests, name ? name : "", &err);
    if (!entry) {
        task_reply(requests, id, NULL, err.text);
        return;
    }
    struct lookup *lookup = mem_alloc(sizeof *lookup);
    task_open(&lookup->task, requests, id, abandon);
    lookup->task.cancellable = true;
    lookup->wait = (struct server_wait){.over = on_listed, .context = lookup};
    lookup->entry = entry;
    lookup->server = task_server(requests, entry);
    server_await(lookup->server, &lookup->wait);
}

void docs_show_manual(struct requests *requests, int64_t id, const struct json *request)
{
    autojson struct json *text = json_new_string(manual_text);
    task_reply(requests, id, text, NULL);
}

#include "daemon/codemode/saved.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/work_queue.h"

#define SOURCE_MAX    (16 * KIB)
#define TOOL_NAME_MAX 128

struct saved_query {
    struct work_item work_item;
    struct codemode *codemode;
    int64_t uid;
    char *profile;
    char *name;
    bool remove;
    struct json *rows;
    saved_found *found;
    void *context;
};

static int look_up(void *context, struct error *err)
{
    struct saved_query *query = context;
    struct codemode *codemode = query->codemode;
    struct saved_tools_key key = {query->uid, query->profile, query->name};
    autofree char *text = NULL;
    int result = saved_tools_open(codemode->env->state_folder, &codemode->saved_tools, err);
    if (result < 0 || (result = saved_tools_list(codemode->saved_tools, &key, &text, err)) < 0 ||
        (result = json_parse(text, strlen(text), &query->rows, err)) < 0)
        return result;
    return query->remove ? saved_tools_remove(codemode->saved_tools, &key, err) : 0;
}

static void on_looked_up(void *context)
{
    autofree struct saved_query *query = context;
    bool failed = query->work_item.result < 0;
    JSON_FOREACH (row, query->remove && !failed ? query->rows : NULL)
        env_event(query->codemode->env, "config", 0, 0,
                  "removed the saved tool %s of uid %" PRId64 " from the profile %s",
                  json_get_string(row, "name"), json_get_int(row, "uid", 0),
                  json_get_string(row, "profile"));
    if (!query->work_item.unwanted)
        query->found(query->context, failed ? NULL : query->rows,
                     failed ? query->work_item.err.text : NULL);
    json_free(query->rows);
    free(query->profile);
    free(query->name);
}

struct saved_query *saved_find(struct codemode *codemode, const struct saved_tools_key *key,
                               bool remove, saved_found *found, void *context)
{
    struct saved_query *query = mem_alloc(sizeof *query);
    *query = (struct saved_query){
        .work_item = {.work = look_up, .done = on_looked_up, .context = query},
        .codemode = codemode,
        .uid = key->uid,
        .profile = mem_strdup(key->profile),
        .name = mem_strdup(key->name),
        .remove = remove,
        .found = found,
        .context = context,
    };
    work_queue_submit(codemode->work_queue, &query->work_item);
    return query;
}

void saved_cancel(struct saved_query *query)
{
    if (query)
        query->work_item.unwanted = true;
}

struct saved_task {
    struct task task;
    struct caller caller;      /* for saving */
    struct saved_query *query; /* for loading */
};

static bool is_allowed(const struct call *call)
{
    return json_true(settings_get(call->profile->settings, "saved_tools"));
}

static void abandon(struct task *task, const char *reason)
{
    autofree struct saved_task *saved = (struct saved_task *)task;
    call_abandon(&saved->caller, reason);
    saved_cancel(saved->query);
}

static void on_loaded(void *context, const struct json *rows, const char *error)
{
    autofree struct saved_task *saved = context;
    task_answer(&saved->task, rows, error);
}

void saved_load(struct requests *requests, int64_t id, const struct json *request)
{
    const struct call *call = requests->call;
    if (!is_allowed(call)) {
        task_reply(requests, id, NULL, "This profile has no saved tools");
        return;
    }
    struct saved_tools_key key = {call->session->identity.uid, call->profile->name, NULL};
    struct saved_task *saved = mem_alloc(sizeof *saved);
    task_open(&saved->task, requests, id, abandon);
    saved->query = saved_find(call->session->services->codemode, &key, false, on_loaded, saved);
}

/* The call cannot be stopped, so it and its session outlast the work item. */
static int store(void *context, struct error *err)
{
    const struct call *call = context;
    struct codemode *codemode = call->session->services->codemode;
    struct saved_tools_key key = {call->session->identity.uid, call->profile->name,
                                  json_get_string(call->arguments, "name")};
    int result = saved_tools_open(codemode->env->state_folder, &codemode->saved_tools, err);
    return result < 0 ? result
                      : saved_tools_put(codemode->saved_tools, &key,
                                        json_get_string(call->arguments, "source"), call->run, err);
}

static void on_stored(void *context)
{
    struct call *call = context;
    autofree struct work_item *work_item = TAKE(call->work);
    if (work_item->result < 0)
        result_fail(&call->result, STATUS_ERROR, "The tool was not saved: %s", work_item->err.text);
    call_finish(call);
}

static void start(struct call *call)
{
    if (!is_allowed(call)) {
        result_fail(&call->result, STATUS_DENIED,
                    "save_tool carries code into later sessions, so it needs \"saved_tools\": true "
                    "in the profile \"%s\"",
                    call->profile->name);
        call_finish(call);
        return;
    }
    struct work_item *work_item = mem_alloc(sizeof *work_item);
    call_begin(call, CALL_RUNNING, NULL, work_item);
    *work_item = (struct work_item){.work = store, .done = on_stored, .context = call};
    work_queue_submit(call->session->services->codemode->work_queue, work_item);
}

static int check(const struct tool *tool, const struct json *arguments, struct error *err)
{
    if (json_length(json_get(arguments, "name")) > TOOL_NAME_MAX ||
        json_length(json_get(arguments, "source")) > SOURCE_MAX)
        return error_set(err, E2BIG,
                         "A saved tool has at most 16 KiB of source, and a name of at "
                         "most 128 bytes; split it into smaller functions");
    return 0;
}

static const struct tool save_tool = {
    .name = "save_tool",
    .arguments = (const struct argument[]){{"name", ARGUMENT_TEXT, .required = true},
                                           {"source", ARGUMENT_TEXT, .required = true},
                                           {0}},
    .subject = "source",
    .check = check,
    .start = start,
};

static void on_saved(struct caller *caller, const struct call *call)
{
    autofree struct saved_task *saved = CONTAINER_OF(caller, struct saved_task, caller);
    task_answer(&saved->task, NULL, call->result.error);
}

void saved_add(struct requests *requests, int64_t id, const struct json *request)
{
    struct saved_task *saved = mem_alloc(sizeof *saved);
    task_open(&saved->task, requests, id, abandon);
    saved->caller.done = on_saved;
    struct json *arguments = json_new_object();
    json_set(arguments, "name", json_copy(json_get(request, "name")));
    json_set(arguments, "source", json_copy(json_get(request, "source")));
    struct call_request call = {
        .tool = &save_tool, .arguments = arguments, .parent = requests->call};
    dispatch_call(requests->call->session, &call, &saved->caller);
}

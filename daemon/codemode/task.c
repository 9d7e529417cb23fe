#include "daemon/codemode/task.h"

#include <errno.h>

#include "pool/job.h"
#include "proto/frame.h"

#define ANSWER_MAX (FRAME_PAYLOAD_MAX - KIB)

const struct server_list *task_server_list(struct requests *requests)
{
    return requests->server_list;
}

const struct server_list_entry *task_find_server(struct requests *requests, const char *name,
                                                 struct error *err)
{
    const struct server_list_entry *entry = server_list_find(task_server_list(requests), name, err);
    if (!entry)
        return NULL;
    JSON_FOREACH (named, json_get(requests->call->arguments, "servers"))
        if (server_list_find(requests->server_list, json_string(named), NULL) == entry)
            return entry;
    error_set(err, EPERM, "Server '%s' is not available: name it in run_python's `servers`", name);
    return NULL;
}

struct server *task_server(const struct requests *requests, const struct server_list_entry *entry)
{
    const struct session *session = requests->call->session;
    const struct identity *identity = &session->identity;
    struct transport_user user = {identity->uid, identity->groups, identity->group_count};
    return instances_server(session->services->instances, session, session->id, &user,
                            entry->definition);
}

void task_reply(struct requests *requests, int64_t id, const struct json *value, const char *error)
{
    autobuf struct buf body = {0};
    if (!error)
        json_write(&body, value);
    if (body.length > ANSWER_MAX) {
        error = "The answer is too large to pass into the sandbox; ask for less at a time";
        buf_free(&body);
    }
    autojson struct json *head = json_new_object();
    json_set_int(head, "id", id);
    json_set_string(head, "error", error);
    job_answer(requests->job, head, buf_text(&body), body.length);
}

void task_open(struct task *task, struct requests *requests, int64_t id,
               void (*abandon)(struct task *task, const char *reason))
{
    *task = (struct task){.requests = requests, .id = id, .abandon = abandon};
    TAILQ_INSERT_TAIL(&requests->tasks, task, link);
    requests->open++;
}

void task_close(struct task *task)
{
    struct requests *requests = TAKE(task->requests);
    TAILQ_REMOVE(&requests->tasks, task, link);
    requests->open--;
}

void task_answer(struct task *task, const struct json *value, const char *error)
{
    task_reply(task->requests, task->id, value, error);
    task_close(task);
}

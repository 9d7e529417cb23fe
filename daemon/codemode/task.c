#include "daemon/codemode/task.h"

#include <errno.h>

#include "pool/job.h"
#include "proto/frame.h"

#define ANSWER_MAX (FRAME_PAYLOAD_MAX - KIB)

const struct lineup *task_lineup(struct bridge *bridge)
{
    return bridge->lineup;
}

const struct lineup_entry *task_find_server(struct bridge *bridge, const char *name,
                                            struct error *err)
{
    const struct lineup_entry *entry = lineup_find(task_lineup(bridge), name, err);
    if (!entry)
        return NULL;
    JSON_FOREACH (named, json_get(bridge->call->arguments, "servers"))
        if (lineup_find(bridge->lineup, json_string(named), NULL) == entry)
            return entry;
    error_set(err, EPERM, "Server '%s' is not available: name it in run_python's `servers`", name);
    return NULL;
}

struct server *task_server(const struct bridge *bridge, const struct lineup_entry *entry)
{
    const struct session *session = bridge->call->session;
    return fleet_server(session->daemon->fleet, session, session->id, entry->definition);
}

void task_reply(struct bridge *bridge, int64_t id, const struct json *value, const char *error)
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
    job_answer(bridge->job, head, buf_text(&body), body.length);
}

void task_open(struct task *task, struct bridge *bridge, int64_t id,
               void (*abandon)(struct task *task, const char *reason))
{
    *task = (struct task){.bridge = bridge, .id = id, .abandon = abandon};
    TAILQ_INSERT_TAIL(&bridge->tasks, task, link);
    bridge->open++;
}

void task_close(struct task *task)
{
    struct bridge *bridge = TAKE(task->bridge);
    TAILQ_REMOVE(&bridge->tasks, task, link);
    bridge->open--;
}

void task_answer(struct task *task, const struct json *value, const char *error)
{
    task_reply(task->bridge, task->id, value, error);
    task_close(task);
}

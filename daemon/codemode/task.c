#include "daemon/codemode/task.h"

#include <errno.h>

#include "pool/job.h"
#include "proto/frame.h"

#define ANSWER_MAX (FRAME_PAYLOAD_MAX - KIB)

const struct lineup *task_lineup(struct scope *scope)
{
    const struct session *session = scope->call->session;
    const struct spec *spec = scope->call->profile->spec;
    struct surroundings surroundings =
        surroundings_of(&session->identity, session->hello,
                        spec_writes_to_host(spec) ? spec->workspace_folder : NULL);
    if (!scope->lineup)
        scope->lineup = lineup_load(session->daemon->config, &surroundings);
    return scope->lineup;
}

const struct lineup_entry *task_find_server(struct scope *scope, const char *name,
                                            struct error *err)
{
    const struct lineup_entry *entry = lineup_find(task_lineup(scope), name, err);
    if (!entry)
        return NULL;
    JSON_FOREACH (named, json_get(scope->call->arguments, "servers"))
        if (lineup_find(scope->lineup, json_string(named), NULL) == entry)
            return entry;
    error_set(err, EPERM, "Server '%s' is not available: name it in run_python's `servers`", name);
    return NULL;
}

struct server *task_server(const struct scope *scope, const struct lineup_entry *entry)
{
    const struct session *session = scope->call->session;
    return fleet_server(session->daemon->fleet, session, entry->definition);
}

void task_reply(struct scope *scope, int64_t id, const struct json *value, const char *error)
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
    job_answer(scope->job, head, buf_text(&body), body.length);
}

void task_open(struct task *task, struct scope *scope, int64_t id,
               void (*abandon)(struct task *task, const char *reason))
{
    *task = (struct task){.scope = scope, .id = id, .abandon = abandon};
    TAILQ_INSERT_TAIL(&scope->tasks, task, link);
    scope->open++;
}

void task_close(struct task *task)
{
    struct scope *scope = TAKE(task->scope);
    TAILQ_REMOVE(&scope->tasks, task, link);
    scope->open--;
}

void task_answer(struct task *task, const struct json *value, const char *error)
{
    task_reply(task->scope, task->id, value, error);
    task_close(task);
}

#include "daemon/workspace/scheduler.h"

#include "daemon/workspace/disk_quota.h"
#include "daemon/workspace/folder_guard.h"
#include "daemon/workspace/history_cache.h"

static const struct run_hook *const hooks[] = {
    &disk_quota_hook,
    &folder_guard_hook,
};

struct scheduler {
    void *hook_states[COUNT_OF(hooks)];
    /* It comes after the hooks, so that it also records what they change at the end of a run. */
    struct history *history;
};

static void finish(struct run *run)
{
    history_withdraw(run->workspace->scheduler->history, run->call);
    queue_remove(&run->workspace->queue, &run->entry);
    run->finish(run);
}

static void fail_waiting(struct workspace *workspace, const char *error)
{
    for (struct run *run; (run = (struct run *)TAILQ_FIRST(&workspace->queue.waiting));) {
        result_fail(&run->call->result, STATUS_ERROR, "%s", error);
        finish(run);
    }
}

static void fail_for_lack_of_sandbox(struct workspace *workspace, const char *reason)
{
    autofree char *error = mem_printf("No sandbox could be started: %s", reason);
    fail_waiting(workspace, error);
}

static bool hooks_admit(struct scheduler *scheduler, const struct sandbox *sandbox)
{
    for (size_t i = 0; i < COUNT_OF(hooks); i++)
        if (!hooks[i]->admits(scheduler->hook_states[i], sandbox))
            return false;
    return true;
}

static void begin(struct run *run)
{
    struct workspace *workspace = run->workspace;
    queue_start(&workspace->queue, &run->entry);
    for (size_t i = 0; i < COUNT_OF(hooks); i++)
        hooks[i]->begin(workspace->scheduler->hook_states[i]);
    if (run->entry.is_long_lived)
        workspace_record_contexts(workspace);
}

static void start_runs(struct workspace *workspace, struct sandbox *sandbox)
{
    size_t parallel = (size_t)settings_number(workspace->profile->settings, "limits.parallel");
    struct run *run;
    while ((run = (struct run *)queue_next(&workspace->queue, parallel)) &&
           hooks_admit(workspace->scheduler, sandbox) &&
           history_admits(workspace->scheduler->history, run->call, run->entry.is_long_lived)) {
        begin(run);
        run->start(run, sandbox);
    }
}

static void schedule(struct workspace *workspace)
{
    struct sandbox *sandbox = NULL;
    struct error err;
    const struct queue_entry *first = TAILQ_FIRST(&workspace->queue.waiting);
    if (first && !first->blocked && lifecycle_use(workspace->lifecycle, &sandbox, &err) < 0)
        fail_for_lack_of_sandbox(workspace, err.text);
    if (sandbox)
        start_runs(workspace, sandbox);
    if (queue_is_empty(&workspace->queue)) {
        for (size_t i = 0; i < COUNT_OF(hooks); i++)
            hooks[i]->rest(workspace->scheduler->hook_states[i]);
        lifecycle_rest(workspace->lifecycle);
    }
}

void scheduler_submit(struct run *run)
{
    queue_add(&run->workspace->queue, &run->entry);
    schedule(run->workspace);
}

void scheduler_adopt(struct run *run)
{
    queue_add(&run->workspace->queue, &run->entry);
    history_adopt(run->workspace->scheduler->history, run->call);
    begin(run);
}

void scheduler_unblock(struct run *run)
{
    run->entry.blocked = false;
    schedule(run->workspace);
}

void scheduler_withdraw(struct run *run)
{
    struct workspace *workspace = run->workspace;
    bool blocked_others = run->entry.blocked || run->entry.exclusive;
    finish(run);
    if (!workspace->queue.waiting_count || blocked_others)
        schedule(workspace);
}

/* Calls each hook's `end` in turn, and is called again by a hook that made the run wait. */
static void continue_ending(void *context)
{
    struct run *run = context;
    struct workspace *workspace = run->workspace;
    while (run->hooks_ended < COUNT_OF(hooks)) {
        size_t i = run->hooks_ended++;
        if (hooks[i]->end(workspace->scheduler->hook_states[i], &run->call->result,
                          run->sandbox_lost != NULL, continue_ending, run))
            return;
    }
    if (run->hooks_ended++ == COUNT_OF(hooks) &&
        history_end(workspace->scheduler->history, run->call, continue_ending, run))
        return;
    autofree char *sandbox_lost = run->sandbox_lost;
    finish(run);
    workspace_record_contexts(workspace);
    /* This run's result has reported the loss. The notice repeats it in the next result. */
    if (sandbox_lost)
        lifecycle_report_loss(workspace->lifecycle, sandbox_lost);
    schedule(workspace);
}

void scheduler_end_run(struct run *run, const char *sandbox_lost)
{
    run->sandbox_lost = mem_strdup(sandbox_lost);
    continue_ending(run);
}

static void on_hook_changed(struct workspace *workspace, const char *failure)
{
    if (failure)
        fail_waiting(workspace, failure);
    schedule(workspace);
}

static void on_sandbox_changed(struct workspace *workspace, const char *failure)
{
    if (failure)
        fail_for_lack_of_sandbox(workspace, failure);
    schedule(workspace);
}

static void on_sandbox_progress(struct workspace *workspace, const char *message)
{
    LIST_EACH (struct queue_entry, entry, &workspace->queue.waiting)
        call_progress(((struct run *)entry)->call, message);
}

const struct lifecycle_handlers scheduler_handlers = {.changed = on_sandbox_changed,
                                                      .progress = on_sandbox_progress};

struct scheduler *scheduler_new(struct workspace *workspace)
{
    struct scheduler *scheduler = mem_alloc(sizeof *scheduler);
    for (size_t i = 0; i < COUNT_OF(hooks); i++)
        scheduler->hook_states[i] = hooks[i]->open(workspace, on_hook_changed);
    scheduler->history = history_cache_take(workspace->history_cache, workspace, on_hook_changed);
    return scheduler;
}

void scheduler_free(struct workspace *workspace)
{
    struct scheduler *scheduler = workspace->scheduler;
    for (size_t i = 0; i < COUNT_OF(hooks); i++)
        hooks[i]->free(scheduler->hook_states[i]);
    history_cache_put(workspace->history_cache, workspace, scheduler->history);
    free(scheduler);
}

struct history *scheduler_history(const struct workspace *workspace)
{
    return workspace->scheduler->history;
}

void scheduler_describe(const struct workspace *workspace, struct json *row)
{
    const struct sandbox *sandbox = workspace_sandbox(workspace);
    json_set_string(row, "sandbox", sandbox ? sandbox_name(sandbox) : NULL);
    struct json *running = json_set(row, "running", json_new_array());
    LIST_EACH (struct queue_entry, entry, &workspace->queue.running)
        json_append(running, json_new_int(((struct run *)entry)->call->run));
    json_set_int(row, "queued", (int64_t)workspace->queue.waiting_count);
}

#include "daemon/run/undo_run.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "base/timer.h"
#include "daemon/session/session.h"
#include "daemon/workspace/helper_answer.h"
#include "daemon/workspace/history.h"
#include "daemon/workspace/scheduler.h"

#define STOP_TIME   5.0    /* seconds that the helper has to finish the path that it is at */
#define TIME_MAX    3600.0 /* seconds; a hung mount must not hold the workspace for ever */
#define PERSON_ROOM (4 * MIB)
#define AGENT_ROOM  (8 * KIB)

struct undo_run {
    struct run run;
    struct json *request;
    bool by_person;
    struct child *helper;
    int output;
    struct timer *deadline;
    double started;
};

static void finish(struct run *run)
{
    struct undo_run *undo = (struct undo_run *)run;
    json_free(undo->request);
    mem_close_at(&undo->output);
    timer_free(undo->deadline);
    call_finish(run->call);
    free(undo);
}

static void end(struct undo_run *undo)
{
    undo->helper = NULL;
    timer_stop(undo->deadline);
    undo->run.call->result.duration = clock_now() - undo->started;
    call_set_state(undo->run.call, CALL_ENDING);
    scheduler_end_run(&undo->run, NULL);
}

static void tell_agents(const struct undo_run *undo)
{
    const struct call *call = undo->run.call;
    LIST_EACH (struct session, session, &call->session->sessions->all) {
        autofree char *folder = history_folder(session->workspace);
        if (session != call->session &&
            text_equal(folder, json_get_string(undo->request, "folder")))
            session_notice(session,
                           "%s ran an undo (run %" PRId64 "), which changed files in /workspace. "
                           "Read them again before relying on them.",
                           undo->by_person ? "The user" : "Another session", call->run);
    }
}

static void on_helper_exit(void *context, int status)
{
    struct undo_run *undo = context;
    struct result *result = &undo->run.call->result;
    autobuf struct buf text = {0};
    lseek(undo->output, 0, SEEK_SET);
    while (buf_read(&text, undo->output, 64 * KIB) > 0)
        continue;
    autojson struct json *answer = NULL;
    const char *failure = helper_answer_parse(buf_text(&text), text.length, &answer);
    if (json_get_string(answer, "text"))
        buf_add_text(&result->out, json_get_string(answer, "text"));
    if (!answer)
        result_fail(result, STATUS_ERROR,
                    "The undo's helper process ended early (status %d). Run it again to finish.",
                    status);
    else if (failure)
        result_fail(result, STATUS_ERROR, "%s", failure);
    if (json_get_int(answer, "changed", 0))
        tell_agents(undo);
    end(undo);
}

static void on_deadline(void *context)
{
    struct undo_run *undo = context;
    child_abandon(undo->helper);
    result_fail(&undo->run.call->result, STATUS_TIMEOUT,
                "The undo was stopped, as the folder is not answering. Run it again to finish.");
    end(undo);
}

static void launch(struct run *run, struct sandbox *sandbox)
{
    struct undo_run *undo = (struct undo_run *)run;
    call_set_state(run->call, CALL_RUNNING);
    undo->started = clock_now();
    autofree char *text = json_text(undo->request);
    autoclose int input = file_in_memory(text, strlen(text));
    undo->output = file_in_memory("", 0);
    autospawn struct spawn spawn = {
        .fds = {input, undo->output, STDERR_FILENO}, .fd_count = 3, .death_signal = SIGTERM};
    STRV_ADD(&spawn.argv, "/proc/self/exe", "--undo-helper");
    for (const char *const *name = (const char *const[]){"HOME", "XDG_CONFIG_HOME", NULL}; *name;
         name++) /* for git's global config */
        if (getenv(*name))
            strv_printf(&spawn.env, "%s=%s", *name, getenv(*name));
    struct error err = {"history cannot record this undo, so it could not be undone"};
    struct event_base *loop = run->workspace->env->loop;
    if (run->call->result.has_history)
        undo->helper = child_start(loop, &spawn, on_helper_exit, undo, &err);
    if (!undo->helper)
        result_fail(&run->call->result, STATUS_ERROR, "Nothing was changed: %s", err.text);
    timer_start(undo->deadline, undo->helper ? TIME_MAX : 0);
}

static void stop(struct call *call)
{
    struct undo_run *undo = call->work;
    if (!undo->run.entry.running) {
        scheduler_withdraw(&undo->run);
    } else if (undo->helper) {
        child_signal(undo->helper, SIGTERM);
        timer_start(undo->deadline, STOP_TIME);
    }
}

/* Takes over `request`. */
static void start(struct call *call, struct json *request, bool by_person)
{
    static const struct call_ops ops = {.stop = stop};
    struct workspace *workspace = call->session->workspace;
    struct undo_run *undo = mem_alloc(sizeof *undo);
    *undo = (struct undo_run){
        .run = {{.exclusive = true}, workspace, call, launch, finish},
        .request = request,
        .by_person = by_person,
        .output = -1,
        .deadline = timer_new(workspace->env->loop, on_deadline, undo),
    };
    autofree char *folder = history_folder(workspace);
    json_set_string(request, "folder", folder);
    json_set_string(request, "state", workspace->env->state_folder);
    json_set_int(request, "room", by_person ? PERSON_ROOM : AGENT_ROOM);
    if (!folder)
        result_fail(&call->result, STATUS_ERROR,
                    "This workspace has no history. That takes a folder mounted read-write or a "
                    "kept workspace on this host, and \"history\": true in the profile \"%s\".",
                    call->profile->name);
    else if (queue_is_full(&workspace->queue))
        result_fail(&call->result, STATUS_ERROR, "The queue is full; try again later");
    if (call->result.status != STATUS_SUCCESS) {
        finish(&undo->run);
        return;
    }
    call_begin(call, CALL_QUEUED, &ops, undo);
    if (workspace->queue.running_count)
        call_progress(call, "The undo waits for the workspace's running calls to end");
    scheduler_submit(&undo->run);
}

void undo_run_for_agent(struct call *call)
{
    const struct session *session = call->session;
    const struct profile *profile = call->profile;
    struct json *request = json_new_object();
    json_append(json_set(request, "runs", json_new_array()),
                json_copy(json_get(call->arguments, "run")));
    json_set_int(request, "uid", session->identity.uid);
    json_set_string(request, "profile", profile->name);
    json_set_string(request, "kept", profile->kept);
    json_set_int(request, "session", profile->kept ? 0 : session->id);
    json_set_string(request, "advice",
                    "Undo later runs first, or edit the files, or ask the user to run `sandboxctl "
                    "undo`.");
    if (profile->spec->workspace_folder) {
        json_set(request, "protect", json_copy(settings_get(profile->settings, "protect")));
        json_set(request, "hide", json_copy(settings_get(profile->settings, "hide")));
    }
    start(call, request, false);
}

void undo_run_for_person(struct call *call)
{
    const struct identity *identity = &call->session->identity;
    struct json *request = json_copy(call->arguments);
    autojson struct json *names = json_take(request, "runs");
    struct json *runs = json_length(names) ? json_set(request, "runs", json_new_array()) : NULL;
    JSON_FOREACH (name, names)
        json_append(runs, json_new_int(strtoll(json_string(name), NULL, 10)));
    if (!identity_is_owner(identity))
        json_set_int(request, "uid", identity->uid);
    json_set_string(request, "advice",
                    "Name the other runs too, or give --force to overwrite; that can be undone.");
    start(call, request, true);
}

#include "daemon/workspace/history.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/timer.h"
#include "daemon/schema/tool.h"
#include "daemon/workspace/helper_answer.h"
#include "history/standby.h"
#include "pool/runtime.h"
#include "proto/stream.h"

#define ANSWER_TIMEOUT 120.0 /* seconds in which the helper neither answers nor shows progress */
#define HUNG_PAUSE     600.0 /* seconds without history after that has passed */
/* A new helper looks at this many in less time than a sandbox takes to start. */
#define FEW_PATHS 1000

/* A request to the helper that has not been answered. Whoever waits for it has set one callback. */
struct history_check {
    TAILQ_ENTRY(history_check) link;
    bool is_begin;
    struct result *result; /* with `ended` */
    void (*ended)(void *context);
    void (*checked)(void *context, bool covered);
    void *context;
};

struct history {
    struct env *env;
    struct workspace *workspace; /* NULL while it is detached */
    run_hook_changed *changed;
    struct timer *start;

    struct json *setup; /* what the helper was started with */
    struct child *helper;
    struct stream *stream;
    struct buf input;
    int loans; /* the socket for `standby`, or -1 */
    struct standby standby;
    TAILQ_HEAD(request_list, history_check) requests;
    struct timer *deadline;
    struct error failure; /* what to say at the deadline */
    double paused_until;
    int64_t paths; /* in the folder, by the helper's last answer */

    int64_t next_run;    /* "begin" has been sent for it, and it has not started */
    bool next_is_agents; /* whether an agent asked for that run */
    int64_t only_run;    /* it began alone, and nothing has been asked since */
    size_t begins;       /* that have not been answered */
    size_t running;      /* recorded runs that have started */
    char *gap;           /* why the folder is not covered; NULL if it is */
    bool is_uncovered;   /* the gap is more than files that are too large or unreadable */
    int64_t told;        /* the workspace's id when the agent was told of that; 0 if it was not */
};

static char *own_folder(const struct kept *kept)
{
    return mem_printf("%s/workspace", kept->folder);
}

char *history_folder(const struct workspace *workspace)
{
    const struct spec *spec = workspace->profile->spec;
    if (!json_true(settings_get(workspace->profile->settings, "history")))
        return NULL;
    if (spec->workspace_folder)
        return spec->workspace_read_only ? NULL : mem_strdup(spec->workspace_folder);
    return workspace->kept && !spec->runtime->has_claims ? own_folder(workspace->kept) : NULL;
}

struct json *history_setup(const struct env *env, const char *folder, const struct json *hide)
{
    const struct settings *settings = env->config->settings;
    struct free_space space = env_free_space(env);
    struct json *setup = json_new_object();
    json_set_string(setup, "state_folder", env->state_folder);
    json_set_string(setup, "folder", folder);
    json_set(setup, "hide", hide ? json_copy(hide) : json_new_array());
    json_set_int(setup, "max_size", (int64_t)settings_number(settings, "history.max_size"));
    json_set_int(setup, "max_file", (int64_t)settings_number(settings, "history.max_file"));
    json_set_double(setup, "max_age", settings_number(settings, "history.max_age"));
    json_set_int(setup, "min_free", (int64_t)space.min_free);
    json_set_bool(setup, "min_free_is_default", space.is_default);
    return setup;
}

static struct json *setup_for_own_folder(const struct env *env, const char *folder)
{
    struct json *setup = history_setup(env, folder, NULL);
    json_set_bool(setup, "stands_by", true);
    return setup;
}

static bool has_own_folder(const struct history *history)
{
    return json_get(history->setup, "stands_by") != NULL;
}

static void set_gap(struct history *history, const char *gap, bool is_uncovered)
{
    const struct workspace *workspace = history->workspace;
    bool has_grown = is_uncovered && !history->is_uncovered;
    if (gap && (!history->gap || has_grown))
        env_event(workspace->env, "history", workspace->id, 0, "%s is not fully covered: %s",
                  json_get_string(history->setup, "folder"), gap);
    if (!gap || has_grown)
        history->told = 0;
    history->is_uncovered = is_uncovered;
    mem_replace(&history->gap, gap);
}

/* NULL if there is no gap, or the agent has been told of it. */
static char *take_gap_notice(struct history *history)
{
    if (!history->gap || history->told == history->workspace->id)
        return NULL;
    history->told = history->workspace->id;
    return mem_printf("History does not cover all of /workspace: %s. Undo cannot take back changes "
                      "to what it does not cover.",
                      history->gap);
}

/* `call` is about to start. The notice is in its result, and a client that shows progress shows it
 * first. */
static void tell_of_gap(struct history *history, struct call *call)
{
    autofree char *notice = take_gap_notice(history);
    if (!notice)
        return;
    call_progress(call, notice);
    STRV_ADD(&call->result.notices, notice);
}

/* A model reads only results, so the way to warn it before a change is to refuse the waiting calls
 * once. Returns their error, or NULL if they can start. */
static char *take_refusal(struct history *history)
{
    bool applies =
        history->is_uncovered && history->next_run && history->next_is_agents && !history->begins;
    autofree char *notice = applies ? take_gap_notice(history) : NULL;
    return notice ? mem_printf("This call was not run. %s Tell the user. To go ahead, send the "
                               "call again.",
                               notice)
                  : NULL;
}

static void take_summary(struct result *result, const struct json *answer, const char *failure)
{
    if (json_get(answer, "changed"))
        result->changed = json_copy(json_get(answer, "changed"));
    result->changed_count = json_get_int(answer, "count", 0);
    JSON_FOREACH (notice, json_get(answer, "notices"))
        STRV_ADD(&result->notices, json_string(notice));
    if (failure)
        strv_printf(&result->notices, "What this run changed is not on record yet: %s.", failure);
}

static void rest_if_idle(struct history *history)
{
    if (!history->stream || !TAILQ_EMPTY(&history->requests))
        return;
    struct json *message = json_new_object();
    json_set_string(message, "op", "rest");
    standby_return(&history->standby);
    stream_send(history->stream, message);
}

static void settle(struct history *history, struct history_check *request,
                   const struct json *answer, const char *failure)
{
    if (!history->workspace) { /* nobody waits, and the next answer tells of a gap */
        rest_if_idle(history);
        free(request);
        return;
    }
    set_gap(history, failure ? failure : json_get_string(answer, "gap"),
            failure || json_true(json_get(answer, "full")));
    if (request->is_begin) {
        history->begins--;
        autofree char *refusal = take_refusal(history);
        history->changed(history->workspace, refusal);
    } else if (request->ended) {
        take_summary(request->result, answer, failure);
        request->ended(request->context);
    } else if (request->checked) {
        request->checked(request->context, !history->gap);
    }
    free(request);
}

static void stop_helper(struct history *history)
{
    standby_return(&history->standby);
    mem_close_at(&history->loans);
    child_abandon(TAKE(history->helper));
    stream_free(TAKE(history->stream));
    buf_free(&history->input);
    timer_stop(history->deadline);
}

static void give_up(struct history *history)
{
    struct error failure = history->failure;
    struct request_list requests = TAILQ_HEAD_INITIALIZER(requests);
    TAILQ_CONCAT(&requests, &history->requests, link);
    stop_helper(history);
    if (history->running)
        workspace_stop_long_lived(history->workspace, "its changes could no longer be recorded");
    LIST_EACH_SAFE (struct history_check, request, &requests)
        settle(history, request, NULL, failure.text);
}

static void on_deadline(void *context)
{
    struct history *history = context;
    if (history->stream) {
        error_set(&history->failure, ETIMEDOUT, "its file system is too slow, or not answering");
        history->paused_until = clock_now() + HUNG_PAUSE;
    }
    give_up(history);
}

static void on_closed(void *context)
{
    struct history *history = context;
    error_set(&history->failure, EIO, "its helper process ended");
    give_up(history);
}

/* Its last answer may not have been read yet, so it is the end of the stream that counts. */
static void on_helper_exit(void *context, int status)
{
    ((struct history *)context)->helper = NULL;
}

/* The record has it for the next daemon, to which a rough number will do. */
static void note_paths(struct history *history, int64_t paths)
{
    history->paths = paths;
    struct kept *kept = history->workspace ? history->workspace->kept : NULL;
    if (!kept || !has_own_folder(history) || llabs(paths - kept->paths) <= FEW_PATHS)
        return;
    kept->paths = paths;
    kept_save(kept);
}

static void on_received(void *context)
{
    struct history *history = context;
    if (timer_running(history->deadline))
        timer_start(history->deadline, ANSWER_TIMEOUT);
    struct history_check *request;
    for (const char *newline; (newline = strchr(buf_text(&history->input), '\n')) &&
                              (request = TAILQ_FIRST(&history->requests));) {
        size_t length = (size_t)(newline - buf_text(&history->input));
        autojson struct json *answer = NULL;
        const char *failure = helper_answer_parse(buf_text(&history->input), length, &answer);
        if (failure) {
            error_set(&history->failure, EIO, "%s", failure);
            give_up(history);
            return;
        }
        note_paths(history, json_get_int(answer, "paths", 0));
        buf_consume(&history->input, length + 1);
        TAILQ_REMOVE(&history->requests, request, link);
        if (json_get(answer, "lent"))
            standby_borrow(&history->standby, history->loans);
        if (TAILQ_EMPTY(&history->requests))
            timer_stop(history->deadline);
        else
            standby_return(&history->standby);
        settle(history, request, answer, NULL);
    }
}

/* Returns the helper's end, or -1. Without one, it is asked about every run. */
static int open_loans(struct history *history)
{
    int ends[2];
    if (!has_own_folder(history) || socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    history->loans = ends[0];
    return ends[1];
}

static void start_helper(struct history *history)
{
    static const struct stream_handlers handlers = {.received = on_received, .closed = on_closed};
    struct event_base *loop = history->env->loop;
    int ends[2];
    autoclose int lender = open_loans(history);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        error_errno(&history->failure, "cannot make a socket for its helper process");
        return;
    }
    autoclose int ours = ends[0];
    autoclose int theirs = ends[1];
    autospawn struct spawn spawn = {.fds = {theirs, lender, STDERR_FILENO}, .fd_count = 3};
    STRV_ADD(&spawn.argv, "/proc/self/exe", "--history-helper");
    history->helper = child_start(loop, &spawn, on_helper_exit, history, &history->failure);
    if (!history->helper)
        return;
    history->stream = stream_new(loop, mem_take_fd(&ours), &history->input, &handlers, history);
    stream_send(history->stream, json_copy(history->setup));
}

/* Returns whether the workspace has history. New settings take effect when nothing is going on. */
static bool prepare_helper(struct history *history)
{
    const struct workspace *workspace = history->workspace;
    const struct spec *spec = workspace->profile->spec;
    if (history->running || history->next_run || !TAILQ_EMPTY(&history->requests))
        return true;
    autofree char *folder = history_folder(workspace);
    if (!folder) {
        stop_helper(history);
        set_gap(history, NULL, false);
        return false;
    }
    autojson struct json *setup =
        spec->workspace_folder
            ? history_setup(history->env, folder, json_get(spec->settings, "hide"))
            : setup_for_own_folder(history->env, folder);
    if ((!history->stream || !json_equal(setup, history->setup)) &&
        clock_now() >= history->paused_until) {
        stop_helper(history);
        json_free(history->setup);
        history->setup = TAKE(setup);
        start_helper(history);
    }
    return true;
}

/* With no helper, the request fails on the next turn of the loop. */
static struct history_check *ask(struct history *history, const char *op, int64_t run,
                                 struct history_check waiter)
{
    struct history_check *request = mem_alloc(sizeof *request);
    *request = waiter;
    standby_return(&history->standby);
    history->only_run = 0;
    TAILQ_INSERT_TAIL(&history->requests, request, link);
    if (!timer_running(history->deadline))
        timer_start(history->deadline, history->stream ? ANSWER_TIMEOUT : 0);
    if (history->stream) {
        struct json *message = json_new_object();
        json_set_string(message, "op", op);
        json_set_int(message, "run", run);
        stream_send(history->stream, message);
    }
    return request;
}

static void forget_next_run(struct history *history)
{
    if (history->next_run)
        ask(history, "end", history->next_run, (struct history_check){0});
    history->next_run = 0;
}

/* The helper is asked, unless it is certain that it would find no change. */
static void begin_run(struct history *history, const struct call *call, bool is_long_lived)
{
    bool is_alone = !is_long_lived && !history->running && TAILQ_EMPTY(&history->requests);
    history->next_run = call->run;
    history->next_is_agents = call->caller && call->caller->is_agent;
    if (!is_alone || history->is_uncovered ||
        !standby_begin(&history->standby, json_get_string(history->setup, "folder"), call->run)) {
        history->begins++;
        ask(history, is_long_lived ? "begin background" : "begin", call->run,
            (struct history_check){.is_begin = true});
    }
    history->only_run = is_alone ? call->run : 0;
}

bool history_admits(struct history *history, struct call *call, bool is_long_lived)
{
    if (call->tool->traits & TOOL_READ_ONLY || !call->run) {
        tell_of_gap(history, call);
        return true;
    }
    if (history->next_run != call->run) {
        forget_next_run(history);
        if (!prepare_helper(history))
            return true;
        begin_run(history, call, is_long_lived);
    }
    if (history->begins)
        return false;
    history->next_run = 0;
    call->result.has_history = history->stream != NULL;
    history->running += call->result.has_history;
    tell_of_gap(history, call);
    return true;
}

void history_adopt(struct history *history, struct call *call)
{
    call->result.has_history = history->stream && call->run;
    history->running += call->result.has_history;
    if (call->result.has_history)
        ask(history, "begin background", call->run, (struct history_check){0});
}

void history_move_to_background(struct history *history, const struct call *call)
{
    if (call->result.has_history && history->stream)
        ask(history, "begin background", call->run, (struct history_check){0});
}

bool history_end(struct history *history, struct call *call, void (*done)(void *context),
                 void *context)
{
    if (!call->result.has_history)
        return false;
    history->running--;
    if (history->only_run == call->run && standby_end(&history->standby))
        return false;
    ask(history, "end", call->run,
        (struct history_check){.result = &call->result, .ended = done, .context = context});
    return true;
}

void history_withdraw(struct history *history, const struct call *call)
{
    if (history->next_run == call->run)
        forget_next_run(history);
}

struct history_check *history_check_coverage(struct history *history,
                                             void (*done)(void *context, bool covered),
                                             void *context)
{
    if (!prepare_helper(history) || !history->stream)
        return NULL;
    return ask(history, "update", 0, (struct history_check){.checked = done, .context = context});
}

void history_cancel_check(struct history_check *check)
{
    if (check)
        check->checked = NULL;
}

static void start_baseline(void *context)
{
    struct history *history = context;
    if (prepare_helper(history))
        ask(history, "update", 0, (struct history_check){0});
}

static struct history *create(struct env *env, const struct kept *kept)
{
    struct history *history = mem_alloc(sizeof *history);
    history->env = env;
    history->paths = kept ? kept->paths : 0;
    history->loans = -1;
    history->start = timer_new(env->loop, start_baseline, history);
    history->deadline = timer_new(env->loop, on_deadline, history);
    TAILQ_INIT(&history->requests);
    return history;
}

struct history *history_new(struct workspace *workspace, run_hook_changed *changed)
{
    struct history *history = create(workspace->env, workspace->kept);
    history_attach(history, workspace, changed);
    return history;
}

struct history *history_new_detached(struct env *env, const struct kept *kept)
{
    if (kept->paths <= FEW_PATHS)
        return NULL;
    struct history *history = create(env, kept);
    autofree char *folder = own_folder(kept);
    history->setup = setup_for_own_folder(env, folder);
    start_helper(history);
    ask(history, "update", 0, (struct history_check){0});
    return history;
}

bool history_detach(struct history *history)
{
    autofree char *folder = history_folder(history->workspace);
    /* A helper would keep a mounted folder's file system busy. */
    if (!history->stream || history->begins || history->paths <= FEW_PATHS || !folder ||
        !has_own_folder(history))
        return false;
    rest_if_idle(history);
    timer_stop(history->start);
    history->workspace = NULL;
    return true;
}

static void drop_helper(struct history *history)
{
    stop_helper(history);
    LIST_EACH_SAFE (struct history_check, request, &history->requests)
        free(request);
    TAILQ_INIT(&history->requests);
}

void history_attach(struct history *history, struct workspace *workspace, run_hook_changed *changed)
{
    history->workspace = workspace;
    history->changed = changed;
    autofree char *folder = history_folder(workspace);
    /* It may be at work on the workspace's own files, while this session has mounted a folder. */
    if (!text_equal(folder, json_get_string(history->setup, "folder")))
        drop_helper(history);
    timer_start(history->start, 0);
}

int64_t history_paths(const struct history *history)
{
    return history->paths;
}

void history_free(struct history *history)
{
    if (!history)
        return;
    drop_helper(history);
    timer_free(history->start);
    timer_free(history->deadline);
    json_free(history->setup);
    free(history->gap);
    free(history);
}

#include "daemon/workspace/folder_guard.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/text.h"
#include "base/timer.h"
#include "daemon/workspace/helper_answer.h"
#include "daemon/workspace/lifecycle.h"
#include "folder/view.h"
#include "pool/runtime.h"
#include "proto/stream.h"

#define ANSWER_TIMEOUT  120.0 /* seconds in which the helper neither answers nor shows progress */
#define REVIEW_INTERVAL 2.0   /* seconds between checks for what a long-lived run has created */

enum state {
    STATE_IDLE,      /* the helper attributes changes to the user */
    STATE_BEGINNING, /* "begin" has been sent */
    STATE_ADMITTING, /* it attributes them to the code */
};

struct question {
    TAILQ_ENTRY(question) link;
    bool is_begin;
    struct result *result; /* with `done`, if a call waits */
    void (*done)(void *context);
    void *context;
};

struct folder_guard {
    struct workspace *workspace;
    const struct pool_env *pool_env;
    enum state state;
    struct json *setup; /* what the helper was started with; NULL if there is no folder */
    char *sandbox;      /* the one that `state` is about */
    size_t calls;
    bool protects;
    struct json *links; /* some other names of protected or hidden files */
    bool served;        /* that sandbox has run a call */

    struct child *helper;
    struct stream *stream;
    struct buf input;
    TAILQ_HEAD(question_list, question) questions;
    struct timer *deadline;
    struct timer *review;
    struct error failure; /* what to say at the deadline */

    run_hook_changed *changed;
};

/* Whether a line has the words, and is not about an absolute path outside the folder. */
static bool blames_folder(const char *folder, const char *text, const char *words)
{
    autostrv struct strv lines = {0};
    if (text && strstr(text, words))
        strv_split(&lines, text, "\n");
    STRV_FOREACH (line, &lines) {
        const char *colon = strstr(line, ": "); /* before it is the program's path */
        const char *rest = colon ? colon : line;
        bool absolute = strstr(rest, " /") || strstr(rest, "'/") || strstr(rest, "\"/") ||
                        strstr(rest, "\u2018/");
        if (strstr(line, words) &&
            (!absolute || strstr(rest, GUEST_WORKSPACE) || strstr(rest, folder) ||
             strstr(rest, VIEW_REPOSITORY) || strstr(rest, ".git/")))
            return true;
    }
    return false;
}

static bool result_says(const struct folder_guard *guard, const struct result *result,
                        const char *words)
{
    const char *folder = json_get_string(guard->setup, "inside");
    return blames_folder(folder, buf_text(&result->err), words) ||
           blames_folder(folder, buf_text(&result->out), words) ||
           blames_folder(folder, result->error, words);
}

/* The kernel's error messages do not say that sandboxd's protection caused them. */
static void explain_refusals(const struct folder_guard *guard, struct result *result)
{
    autofree char *protect = json_text(json_get(guard->setup, "protect"));
    autofree char *hide = json_text(json_get(guard->setup, "hide"));
    bool met_protected =
        guard->protects && (result_says(guard, result, "Read-only file system") ||
                            result_says(guard, result, "Device or resource busy") ||
                            result_says(guard, result, "could not write config file"));
    bool met_hidden = json_length(json_get(guard->setup, "hide")) &&
                      result_says(guard, result, "Permission denied");
    if (met_protected)
        strv_printf(&result->notices,
                    "Protected paths in /workspace are read-only, and the folders above them "
                    "cannot be renamed or removed, since tools on the host run what they hold. The "
                    "profile's \"protect\" is %s, with the hooks and includes that git's config "
                    "names. Ask the user to make such a change. For a git setting, use `git -c "
                    "NAME=VALUE` or `git config --global`.",
                    protect);
    if (met_hidden)
        strv_printf(&result->notices,
                    "Paths in /workspace that match the profile's \"hide\", %s, cannot be read.",
                    hide);
    autofree char *links = json_text(guard->links);
    if ((met_protected || met_hidden) && json_length(guard->links))
        strv_printf(
            &result->notices,
            "The same goes for hard links to such files, and for a folder that is full of "
            "them. Here they include %s. The user can delete such a link, or replace it with "
            "a copy.",
            links);
}

static struct spec *spec_with_mounts(const struct spec *base, const struct json *mounts)
{
    struct json *settings = json_copy(base->settings);
    json_set_string(settings, "runtime", base->runtime->name);
    json_set(settings, "folder_mounts", json_copy(mounts));
    return spec_new(settings, NULL);
}

/* What to start a new sandbox from, if the helper says that only a new one can protect the folder.
 */
static struct spec *spec_of_replacement(struct spec *spec, const struct json *answer)
{
    const struct json *mounts = json_get(answer, "mounts");
    if (mounts)
        return spec_with_mounts(spec, mounts);
    return json_true(json_get(answer, "replace")) ? spec_ref(spec) : NULL;
}

static void settle_begin(struct folder_guard *guard, const struct json *answer, const char *failure)
{
    struct workspace *workspace = guard->workspace;
    guard->state = failure ? STATE_IDLE : STATE_ADMITTING;
    struct spec *spec = spec_of_replacement(workspace->spec, answer);
    if (spec)
        lifecycle_replace(workspace->lifecycle, spec,
                          guard->served ? "the folder's protected paths changed on the host"
                                        : NULL);
    autofree char *error =
        failure && !spec
            ? mem_printf("Nothing was run, because the folder cannot be protected: %s", failure)
            : NULL;
    guard->changed(workspace, error);
}

static void settle(struct folder_guard *guard, struct question *question, const struct json *answer,
                   const char *failure)
{
    JSON_FOREACH (event, json_get(answer, "events"))
        env_event(guard->workspace->env, "protect", guard->workspace->id, 0, "%s",
                  json_string(event));
    if (question->is_begin) {
        settle_begin(guard, answer, failure);
    } else if (!question->result) {
        JSON_FOREACH (notice, json_get(answer, "notices"))
            workspace_notice(guard->workspace, "%s", json_string(notice));
        guard->changed(guard->workspace, NULL);
    } else {
        JSON_FOREACH (notice, json_get(answer, "notices"))
            STRV_ADD(&question->result->notices, json_string(notice));
        if (failure)
            strv_printf(&question->result->notices,
                        "The folder was not checked for new protected paths: %s. Tell the user to "
                        "review what this call changed.",
                        failure);
        explain_refusals(guard, question->result);
        question->done(question->context);
    }
    free(question);
}

static void stop_helper(struct folder_guard *guard)
{
    child_abandon(TAKE(guard->helper));
    stream_free(TAKE(guard->stream));
    buf_free(&guard->input);
    timer_stop(guard->deadline);
    guard->state = STATE_IDLE;
}

static void give_up(void *context)
{
    struct folder_guard *guard = context;
    struct error failure = guard->failure;
    struct question_list questions = TAILQ_HEAD_INITIALIZER(questions);
    TAILQ_CONCAT(&questions, &guard->questions, link);
    stop_helper(guard);
    workspace_stop_long_lived(guard->workspace, "the folder could no longer be protected");
    LIST_EACH_SAFE (struct question, question, &questions)
        settle(guard, question, NULL, failure.text);
}

static void on_closed(void *context)
{
    struct folder_guard *guard = context;
    error_set(&guard->failure, EIO, "its helper process ended");
    give_up(guard);
}

static void on_helper_exit(void *context, int status)
{
    struct folder_guard *guard = context;
    guard->helper = NULL;
    on_closed(guard);
}

static void on_received(void *context)
{
    struct folder_guard *guard = context;
    if (timer_running(guard->deadline))
        timer_start(guard->deadline, ANSWER_TIMEOUT);
    buf_consume(&guard->input, strspn(buf_text(&guard->input), " "));
    struct question *question;
    for (const char *newline; (newline = strchr(buf_text(&guard->input), '\n')) &&
                              (question = TAILQ_FIRST(&guard->questions));) {
        size_t length = (size_t)(newline - buf_text(&guard->input));
        autojson struct json *answer = NULL;
        const char *failure = helper_answer_parse(buf_text(&guard->input), length, &answer);
        buf_consume(&guard->input, length + 1);
        TAILQ_REMOVE(&guard->questions, question, link);
        if (TAILQ_EMPTY(&guard->questions))
            timer_stop(guard->deadline);
        guard->protects = json_true(json_get(answer, "protects"));
        json_free(guard->links);
        guard->links = json_copy(json_get(answer, "links"));
        settle(guard, question, answer, failure);
    }
}

static void start_helper(struct folder_guard *guard)
{
    static const struct stream_handlers handlers = {.received = on_received, .closed = on_closed};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        error_errno(&guard->failure, "cannot make a socket for its helper process");
        return;
    }
    autoclose int ours = ends[0];
    autoclose int theirs = ends[1];
    autospawn struct spawn spawn = {.fds = {theirs, -1, STDERR_FILENO}, .fd_count = 3};
    /* This very program, even if an upgrade has replaced its file. */
    STRV_ADD(&spawn.argv, "/proc/self/exe", "--folder-helper");
    for (char **variable = environ; *variable; variable++) { /* for an engine's client */
        autofree char *name = mem_copy(*variable, strcspn(*variable, "="));
        if (!spawn_is_service_variable(name))
            STRV_ADD(&spawn.env, *variable);
    }
    guard->helper =
        child_start(guard->pool_env->loop, &spawn, on_helper_exit, guard, &guard->failure);
    if (!guard->helper)
        return;
    guard->stream =
        stream_new(guard->pool_env->loop, mem_take_fd(&ours), &guard->input, &handlers, guard);
    stream_send(guard->stream, json_copy(guard->setup));
}

/* Takes over `request`. With no helper, the question fails on the next turn of the loop. */
static void ask(struct folder_guard *guard, struct json *request, struct question question)
{
    struct question *kept = mem_alloc(sizeof *kept);
    *kept = question;
    TAILQ_INSERT_TAIL(&guard->questions, kept, link);
    if (!timer_running(guard->deadline))
        timer_start(guard->deadline, guard->stream ? ANSWER_TIMEOUT : 0);
    if (!guard->stream) {
        json_free(request);
        return;
    }
    error_set(&guard->failure, ETIMEDOUT, "its file system is not answering");
    stream_send(guard->stream, request);
}

static void ask_end(struct folder_guard *guard, bool lost, struct question question)
{
    struct json *request = json_new_object();
    json_set_string(request, "op", "end");
    json_set_bool(request, "last", !guard->calls);
    json_set_bool(request, "lost", lost);
    json_set_bool(request, "review", guard->calls && !question.result);
    if (!guard->calls && guard->state == STATE_ADMITTING)
        guard->state = STATE_IDLE;
    ask(guard, request, question);
}

static void ask_begin(struct folder_guard *guard, const struct sandbox *sandbox)
{
    const struct runtime *runtime = sandbox_spec(sandbox)->runtime;
    struct json *request = json_new_object();
    json_set_string(request, "op", "begin");
    json_set_string(request, "sandbox", sandbox_name(sandbox));
    json_set_string(request, "engine", runtime->has_engine ? runtime->name : NULL);
    json_set_int(request, "init", sandbox_init_pid(sandbox));
    json_set_bool(request, "has_contexts", guard->workspace->contexts > 0);
    const struct json *mounts = json_get(sandbox_spec(sandbox)->settings, "folder_mounts");
    if (mounts)
        json_set(request, "mounts", json_copy(mounts));
    guard->served &= text_equal(guard->sandbox, sandbox_name(sandbox));
    mem_replace(&guard->sandbox, sandbox_name(sandbox));
    guard->state = STATE_BEGINNING;
    ask(guard, request, (struct question){.is_begin = true});
}

static struct json *describe_folder(const struct pool_env *pool_env, const struct spec *spec)
{
    struct json *setup = json_new_object();
    json_set_string(setup, "folder", spec->workspace_folder);
    json_set_string(setup, "inside", spec->workspace_path);
    json_set_bool(setup, "read_only", spec->workspace_read_only);
    json_set(setup, "protect", json_copy(json_get(spec->settings, "protect")));
    json_set(setup, "hide", json_copy(json_get(spec->settings, "hide")));
    json_set(setup, "secrets", json_new_strings(&pool_env->private_paths));
    return setup;
}

static bool admits(void *state, const struct sandbox *sandbox)
{
    struct folder_guard *guard = state;
    const struct spec *spec = sandbox_spec(sandbox);
    if (!spec->workspace_folder ||
        (guard->state == STATE_ADMITTING && text_equal(guard->sandbox, sandbox_name(sandbox))))
        return true;
    /* Each answer, and the end of each call, leads to another try. */
    if (guard->calls || !TAILQ_EMPTY(&guard->questions))
        return false;
    autojson struct json *setup = describe_folder(guard->pool_env, spec);
    if (!guard->stream || !json_equal(setup, guard->setup)) {
        stop_helper(guard);
        json_free(guard->setup);
        guard->setup = TAKE(setup);
        start_helper(guard);
    }
    ask_begin(guard, sandbox);
    return false;
}

/* The end of a call has the same check, so none is needed while one runs. */
static void review(void *context)
{
    struct folder_guard *guard = context;
    const struct queue *queue = &guard->workspace->queue;
    if (!queue->long_lived_count)
        return;
    if (!queue->running_count && guard->stream && TAILQ_EMPTY(&guard->questions))
        ask_end(guard, false, (struct question){0});
    timer_start(guard->review, REVIEW_INTERVAL);
}

static void begin_run(void *state)
{
    struct folder_guard *guard = state;
    guard->served = true;
    guard->calls++;
    if (guard->setup && guard->workspace->queue.long_lived_count && !timer_running(guard->review))
        timer_start(guard->review, REVIEW_INTERVAL);
}

static bool end_run(void *state, struct result *result, bool sandbox_lost,
                    void (*done)(void *context), void *context)
{
    struct folder_guard *guard = state;
    guard->calls--;
    if (guard->setup)
        ask_end(guard, sandbox_lost,
                (struct question){.result = result, .done = done, .context = context});
    return guard->setup != NULL;
}

static void on_rest(void *state)
{
    struct folder_guard *guard = state;
    if (guard->state == STATE_ADMITTING)
        ask_end(guard, false, (struct question){0});
}

static void *open_guard(struct workspace *workspace, run_hook_changed *changed)
{
    struct folder_guard *guard = mem_alloc(sizeof *guard);
    guard->workspace = workspace;
    guard->pool_env = &workspace->env->pool_env;
    guard->deadline = timer_new(guard->pool_env->loop, give_up, guard);
    guard->review = timer_new(guard->pool_env->loop, review, guard);
    guard->changed = changed;
    TAILQ_INIT(&guard->questions);
    return guard;
}

static void free_guard(void *state)
{
    struct folder_guard *guard = state;
    stop_helper(guard);
    LIST_EACH_SAFE (struct question, question, &guard->questions)
        free(question);
    timer_free(guard->deadline);
    timer_free(guard->review);
    json_free(guard->setup);
    json_free(guard->links);
    free(guard->sandbox);
    free(guard);
}

const struct run_hook folder_guard_hook = {
    .open = open_guard,
    .free = free_guard,
    .admits = admits,
    .begin = begin_run,
    .end = end_run,
    .rest = on_rest,
};

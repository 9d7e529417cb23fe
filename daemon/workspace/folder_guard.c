#include "daemon/workspace/folder_guard.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/text.h"
#include "base/timer.h"
#include "folder/view.h"
#include "pool/runtime.h"
#include "proto/stream.h"

#define ANSWER_TIMEOUT 120.0 /* seconds; the first answer waits for a walk of the whole folder */

enum state {
    STATE_IDLE,      /* the helper takes changes for the user's */
    STATE_BEGINNING, /* "begin" has been sent */
    STATE_ADMITTING, /* it takes them for the code's */
};

struct question {
    TAILQ_ENTRY(question) link;
    bool is_begin;
    struct result *result; /* with `done`, if a call waits */
    void (*done)(void *context);
    void *context;
};

struct folder_guard {
    const struct site *site;
    enum state state;
    struct json *setup; /* what the helper was started with; NULL if there is no folder */
    char *sandbox;      /* the one that `state` is about */
    size_t calls;
    bool protects;
    bool served;         /* that sandbox has run a call */
    struct json *mounts; /* those that its successor needs */

    struct child *helper;
    struct stream *stream;
    struct buf input;
    TAILQ_HEAD(question_list, question) questions;
    struct timer *deadline;
    struct error failure; /* what to say at the deadline */

    folder_guard_changed *changed;
    void *context;
};

/* Whether a line has the words, and is not about an absolute path outside the folder. */
static bool blames_folder(const char *text, const char *words)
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
            (!absolute || strstr(rest, GUEST_WORKSPACE) || strstr(rest, VIEW_REPOSITORY)))
            return true;
    }
    return false;
}

static bool result_says(const struct result *result, const char *words)
{
    return blames_folder(buf_text(&result->err), words) ||
           blames_folder(buf_text(&result->out), words) || blames_folder(result->error, words);
}

/* The kernel's words for a refusal do not say that it was ours. */
static void explain_refusals(const struct folder_guard *folder_guard, struct result *result)
{
    autofree char *protect = json_text(json_get(folder_guard->setup, "protect"));
    autofree char *hide = json_text(json_get(folder_guard->setup, "hide"));
    if (folder_guard->protects && (result_says(result, "Read-only file system") ||
                                   result_says(result, "Device or resource busy") ||
                                   result_says(result, "could not write config file")))
        strv_printf(&result->notices,
                    "Protected paths in /workspace are read-only, and the folders above them "
                    "cannot be renamed or removed, since tools on the host run what they hold. The "
                    "profile's \"protect\" is %s, with the hooks and includes that git's config "
                    "names. Ask the user to make such a change. For a git setting, use `git -c "
                    "NAME=VALUE` or `git config --global`.",
                    protect);
    if (json_length(json_get(folder_guard->setup, "hide")) &&
        result_says(result, "Permission denied"))
        strv_printf(&result->notices,
                    "Paths in /workspace that match the profile's \"hide\", %s, cannot be read.",
                    hide);
}

static void settle(struct folder_guard *folder_guard, struct question *question,
                   const struct json *answer, const char *failure)
{
    if (question->is_begin) {
        folder_guard->state = failure ? STATE_IDLE : STATE_ADMITTING;
        json_free(folder_guard->mounts);
        folder_guard->mounts = json_copy(json_get(answer, "mounts"));
        folder_guard->changed(folder_guard->context, failure);
    } else if (!question->result) {
        folder_guard->changed(folder_guard->context, NULL);
    } else {
        JSON_FOREACH (notice, json_get(answer, "notices"))
            STRV_ADD(&question->result->notices, json_string(notice));
        if (failure)
            strv_printf(&question->result->notices,
                        "The folder was not checked for new protected paths: %s. Tell the user to "
                        "review what this call changed.",
                        failure);
        explain_refusals(folder_guard, question->result);
        question->done(question->context);
    }
    free(question);
}

static void stop_helper(struct folder_guard *folder_guard)
{
    child_abandon(TAKE(folder_guard->helper));
    stream_free(TAKE(folder_guard->stream));
    buf_free(&folder_guard->input);
    timer_stop(folder_guard->deadline);
    folder_guard->state = STATE_IDLE;
}

static void give_up(void *context)
{
    struct folder_guard *folder_guard = context;
    struct error failure = folder_guard->failure;
    struct question_list questions = TAILQ_HEAD_INITIALIZER(questions);
    TAILQ_CONCAT(&questions, &folder_guard->questions, link);
    stop_helper(folder_guard);
    LIST_EACH_SAFE (struct question, question, &questions)
        settle(folder_guard, question, NULL, failure.text);
}

static void on_closed(void *context)
{
    struct folder_guard *folder_guard = context;
    error_set(&folder_guard->failure, EIO, "its helper process ended");
    give_up(folder_guard);
}

static void on_helper_exit(void *context, int status)
{
    struct folder_guard *folder_guard = context;
    folder_guard->helper = NULL;
    on_closed(folder_guard);
}

static void on_received(void *context)
{
    struct folder_guard *folder_guard = context;
    struct question *question;
    for (const char *newline; (newline = strchr(buf_text(&folder_guard->input), '\n')) &&
                              (question = TAILQ_FIRST(&folder_guard->questions));) {
        size_t length = (size_t)(newline - buf_text(&folder_guard->input));
        autojson struct json *answer = NULL;
        bool understood = json_parse(buf_text(&folder_guard->input), length, &answer, NULL) == 0;
        buf_consume(&folder_guard->input, length + 1);
        TAILQ_REMOVE(&folder_guard->questions, question, link);
        if (TAILQ_EMPTY(&folder_guard->questions))
            timer_stop(folder_guard->deadline);
        folder_guard->protects = json_true(json_get(answer, "protects"));
        settle(folder_guard, question, answer,
               understood ? json_get_string(answer, "error") : "its helper's answer is not JSON");
    }
}

static void start_helper(struct folder_guard *folder_guard)
{
    static const struct stream_handlers handlers = {.received = on_received, .closed = on_closed};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        error_errno(&folder_guard->failure, "cannot make a socket for its helper process");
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
    folder_guard->helper = child_start(folder_guard->site->loop, &spawn, on_helper_exit,
                                       folder_guard, &folder_guard->failure);
    if (!folder_guard->helper)
        return;
    folder_guard->stream = stream_new(folder_guard->site->loop, mem_take_fd(&ours),
                                      &folder_guard->input, &handlers, folder_guard);
    stream_send(folder_guard->stream, json_copy(folder_guard->setup));
}

/* Takes over `request`. With no helper, the question fails on the next turn of the loop. */
static void ask(struct folder_guard *folder_guard, struct json *request, struct question question)
{
    struct question *kept = mem_alloc(sizeof *kept);
    *kept = question;
    TAILQ_INSERT_TAIL(&folder_guard->questions, kept, link);
    timer_start(folder_guard->deadline, folder_guard->stream ? ANSWER_TIMEOUT : 0);
    if (!folder_guard->stream) {
        json_free(request);
        return;
    }
    error_set(&folder_guard->failure, ETIMEDOUT, "its file system is not answering");
    stream_send(folder_guard->stream, request);
}

static void ask_end(struct folder_guard *folder_guard, bool lost, struct question question)
{
    struct json *request = json_new_object();
    json_set_string(request, "op", "end");
    json_set_bool(request, "last", !folder_guard->calls);
    json_set_bool(request, "lost", lost);
    if (!folder_guard->calls && folder_guard->state == STATE_ADMITTING)
        folder_guard->state = STATE_IDLE;
    ask(folder_guard, request, question);
}

static void ask_begin(struct folder_guard *folder_guard, const struct sandbox *sandbox)
{
    const struct runtime *runtime = sandbox_spec(sandbox)->runtime;
    struct json *request = json_new_object();
    json_set_string(request, "op", "begin");
    json_set_string(request, "sandbox", sandbox_name(sandbox));
    json_set_string(request, "engine", runtime->has_engine ? runtime->name : NULL);
    json_set_int(request, "init", sandbox_init_pid(sandbox));
    const struct json *mounts = json_get(sandbox_spec(sandbox)->settings, "folder_mounts");
    if (mounts)
        json_set(request, "mounts", json_copy(mounts));
    folder_guard->served &= text_equal(folder_guard->sandbox, sandbox_name(sandbox));
    mem_replace(&folder_guard->sandbox, sandbox_name(sandbox));
    folder_guard->state = STATE_BEGINNING;
    ask(folder_guard, request, (struct question){.is_begin = true});
}

static struct json *describe_folder(const struct site *site, const struct spec *spec)
{
    struct json *setup = json_new_object();
    json_set_string(setup, "folder", spec->workspace_folder);
    json_set_bool(setup, "read_only", spec->workspace_read_only);
    json_set(setup, "protect", json_copy(json_get(spec->settings, "protect")));
    json_set(setup, "hide", json_copy(json_get(spec->settings, "hide")));
    json_set(setup, "secrets", json_new_strings(&site->private_paths));
    return setup;
}

bool folder_guard_admits(struct folder_guard *folder_guard, const struct sandbox *sandbox)
{
    const struct spec *spec = sandbox_spec(sandbox);
    if (!spec->workspace_folder || (folder_guard->state == STATE_ADMITTING &&
                                    text_equal(folder_guard->sandbox, sandbox_name(sandbox))))
        return true;
    /* Each answer, and the end of each call, leads to another try. */
    if (folder_guard->calls || !TAILQ_EMPTY(&folder_guard->questions))
        return false;
    autojson struct json *setup = describe_folder(folder_guard->site, spec);
    if (!folder_guard->stream || !json_equal(setup, folder_guard->setup)) {
        stop_helper(folder_guard);
        json_free(folder_guard->setup);
        folder_guard->setup = TAKE(setup);
        start_helper(folder_guard);
    }
    ask_begin(folder_guard, sandbox);
    return false;
}

struct spec *folder_guard_take_spec(struct folder_guard *folder_guard, const struct spec *base,
                                    bool *served)
{
    if (!folder_guard->mounts)
        return NULL;
    struct json *settings = json_copy(base->settings);
    json_set_string(settings, "runtime", base->runtime->name);
    json_set(settings, "folder_mounts", TAKE(folder_guard->mounts));
    *served = folder_guard->served;
    return spec_new(settings, NULL);
}

void folder_guard_begin_call(struct folder_guard *folder_guard)
{
    folder_guard->served = true;
    folder_guard->calls++;
}

void folder_guard_end_call(struct folder_guard *folder_guard, struct result *result,
                           bool sandbox_lost, void (*done)(void *context), void *context)
{
    folder_guard->calls--;
    if (folder_guard->setup)
        ask_end(folder_guard, sandbox_lost,
                (struct question){.result = result, .done = done, .context = context});
    else
        done(context);
}

void folder_guard_rest(struct folder_guard *folder_guard)
{
    if (folder_guard->state == STATE_ADMITTING)
        ask_end(folder_guard, false, (struct question){0});
}

struct folder_guard *folder_guard_new(const struct site *site, folder_guard_changed *changed,
                                      void *context)
{
    struct folder_guard *folder_guard = mem_alloc(sizeof *folder_guard);
    folder_guard->site = site;
    folder_guard->deadline = timer_new(site->loop, give_up, folder_guard);
    folder_guard->changed = changed;
    folder_guard->context = context;
    TAILQ_INIT(&folder_guard->questions);
    return folder_guard;
}

void folder_guard_free(struct folder_guard *folder_guard)
{
    stop_helper(folder_guard);
    LIST_EACH_SAFE (struct question, question, &folder_guard->questions)
        free(question);
    timer_free(folder_guard->deadline);
    json_free(folder_guard->setup);
    json_free(folder_guard->mounts);
    free(folder_guard->sandbox);
    free(folder_guard);
}

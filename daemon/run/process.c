#include "daemon/run/process.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/utf8.h"
#include "daemon/schema/tool.h"
#include "daemon/session/session.h"
#include "pool/job.h"

#define COMMAND_MAX 100 /* bytes */
#define ENDED_MAX   32
#define CTRL_D      '\004'

static void release(struct process *process)
{
    TAILQ_REMOVE(process->workspace->processes, process, link);
    transcript_free(&process->unread);
    buf_free(&process->cut_character[0]);
    buf_free(&process->cut_character[1]);
    result_free(&process->end);
    free(process->command);
    free(process);
}

static void release_all(struct processes *processes)
{
    LIST_EACH_SAFE (struct process, process, processes)
        release(process);
    free(processes);
}

static size_t count(const struct workspace *workspace, bool running)
{
    size_t found = 0;
    if (workspace->processes)
        LIST_EACH (struct process, process, workspace->processes)
            found += (process->call != NULL) == running;
    return found;
}

int process_check_room(const struct call *call, struct error *err)
{
    size_t most = (size_t)settings_number(call->profile->settings, "limits.background");
    if (!most)
        return error_set(err, EPERM,
                         "Background processes are off in the profile \"%s\": its "
                         "limits.background is 0. Start it, use it and wait for it in one call, or "
                         "ask the user to raise that limit or to use the profile \"dev\".",
                         call->profile->name);
    if (count(call->session->workspace, true) >= most)
        return error_set(err, EBUSY,
                         "The workspace has reached its limit of %zu background processes "
                         "(limits.background). End one first, with `process` and a signal.",
                         most);
    return 0;
}

static char *describe_command(const struct call *call)
{
    const struct json *subject = tool_subject(call->tool, call->arguments);
    autobuf struct buf whole = {0};
    buf_add_text(&whole, json_string(subject) ? json_string(subject) : "");
    JSON_FOREACH (word, subject)
        buf_printf(&whole, "%s%s", whole.length ? " " : "", json_string(word));
    autobuf struct buf start = {0};
    redaction_add(call->session->env->config->redaction, &start, buf_text(&whole), whole.length,
                  COMMAND_MAX);
    struct buf line = {0};
    text_add_inert(&line, buf_text(&start), start.length, false);
    return buf_take(&line);
}

struct process *process_new(struct call *call, bool has_tty, bool takes_input)
{
    struct workspace *workspace = call->session->workspace;
    if (!workspace->processes) {
        workspace->processes = mem_alloc(sizeof *workspace->processes);
        workspace->free_processes = release_all;
        TAILQ_INIT(workspace->processes);
    }
    struct process *process = mem_alloc(sizeof *process);
    *process = (struct process){
        .workspace = workspace,
        .id = call->run,
        .command = describe_command(call),
        .started = clock_now(),
        .has_tty = has_tty,
        .takes_input = takes_input,
        .call = call,
        .unread = {.cap = (size_t)settings_number(call->profile->settings, "limits.output"),
                   .as_terminal = true},
    };
    if (has_tty)
        transcript_use_tty(&process->unread);
    result_init(&process->end);
    TAILQ_INIT(&process->watchers);
    TAILQ_INSERT_TAIL(workspace->processes, process, link);
    return process;
}

struct process *process_find(const struct workspace *workspace, int64_t id)
{
    if (workspace->processes)
        LIST_EACH (struct process, process, workspace->processes)
            if (process->id == id)
                return process;
    return NULL;
}

char *process_describe_state(const struct process *process)
{
    const struct result *end = &process->end;
    if (process->call)
        return mem_strdup("running");
    if (!end->error || end->only_exit_code_failed)
        return mem_printf("ended with exit code %d", end->exit_code);
    return mem_printf("ended (%s)", end->error);
}

void process_take_output(struct process *process, bool is_stderr, const char *data, size_t length)
{
    /* A read may come at any time, and must not split a character. */
    struct buf *held = &process->cut_character[is_stderr];
    buf_add(held, data, length);
    size_t whole = utf8_without_cut_character(buf_text(held), held->length);
    transcript_add(&process->unread, is_stderr, buf_text(held), whole);
    buf_consume(held, whole);
    LIST_EACH_SAFE (struct process_watcher, watcher, &process->watchers)
        watcher->output(watcher, is_stderr, data, length);
}

void process_take_event(struct process *process, const struct json *event)
{
    size_t taken = (size_t)json_get_int(event, "taken", 0);
    process->untaken_input -= taken < process->untaken_input ? taken : process->untaken_input;
    if (json_get(event, "secret"))
        process->reads_secret = process->has_tty && json_true(json_get(event, "secret"));
    LIST_EACH_SAFE (struct process_watcher, watcher, &process->watchers)
        if (watcher->port && watcher->port == json_get_int(event, "listening", 0))
            watcher->done(watcher);
}

static void copy_outcome(struct result *to, const struct result *from)
{
    to->status = from->status;
    mem_replace(&to->error, from->error);
    to->exit_code = from->exit_code;
    to->only_exit_code_failed = from->only_exit_code_failed;
    for (size_t i = 0; i < from->breaches.count; i++)
        breach_add(&to->breaches, &from->breaches.items[i]);
    strv_extend(&to->notices, &from->notices);
    to->changed = from->changed ? json_copy(from->changed) : NULL;
    to->changed_count = from->changed_count;
}

static void tell_of_end(const struct process *process)
{
    autofree char *state = process_describe_state(process);
    workspace_notice(process->workspace, "Background process %" PRId64 " (%s) has %s.%s",
                     process->id, process->command, state,
                     transcript_length(&process->unread) ? " `process` has its last output." : "");
}

static void forget_oldest(struct workspace *workspace)
{
    LIST_EACH_SAFE (struct process, process, workspace->processes)
        if (!process->call && count(workspace, false) > ENDED_MAX)
            release(process);
}

void process_end(struct process *process)
{
    struct workspace *workspace = process->workspace;
    const struct call *call = TAKE(process->call);
    for (int i = 0; i < 2; i++)
        transcript_add(&process->unread, i, buf_text(&process->cut_character[i]),
                       process->cut_character[i].length);
    copy_outcome(&process->end, &call->result);
    if (call->is_background && TAILQ_EMPTY(&process->watchers))
        tell_of_end(process);
    LIST_EACH_SAFE (struct process_watcher, watcher, &process->watchers)
        watcher->done(watcher);
    if (!call->is_background)
        release(process);
    forget_oldest(workspace);
}

void process_read(struct process *process, struct result *result)
{
    transcript_write(&process->unread, result);
    transcript_restart(&process->unread);
    result->process = process->id;
    result->is_running = process->call != NULL;
    result->is_relayed = true;
    if (!process->call)
        copy_outcome(result, &process->end);
}

bool process_has_unread(const struct process *process, const char *text)
{
    return transcript_shows(&process->unread, text);
}

static int check_running(const struct process *process, struct error *err)
{
    if (process->job)
        return 0;
    return error_set(err, ESRCH, "Nothing was sent: process %" PRId64 " %s", process->id,
                     process->call && process->call->state == CALL_QUEUED ? "has not started yet"
                                                                          : "has ended");
}

int process_send_input(struct process *process, const char *data, size_t length, struct error *err)
{
    if (check_running(process, err) < 0)
        return -ESRCH;
    if (!process->takes_input)
        return error_set(err, EPIPE,
                         "Nothing was sent: the input of process %" PRId64 " is closed. One that "
                         "is started with 'background' or 'tty', and no 'stdin', keeps it open.",
                         process->id);
    if (process->untaken_input + length > PROCESS_INPUT_MAX)
        return error_set(err, ENOBUFS,
                         "Nothing was sent: a process may have 1 MiB of input that it has not "
                         "read. Wait for it to read, or pass long input in a file.");
    bool closes = !process->has_tty && length && data[length - 1] == CTRL_D;
    autofree char *keys = mem_copy(data, length);
    for (size_t i = 0; process->has_tty && i < length; i++)
        if (keys[i] == '\n')
            keys[i] = '\r';
    autojson struct json *message = json_new_object();
    json_set_string(message, "input", closes ? "last" : "more");
    job_control(process->job, message, keys, length - closes);
    process->untaken_input += length - closes;
    process->takes_input = !closes;
    return 0;
}

int process_send_signal(struct process *process, const char *name, struct error *err)
{
    if (check_running(process, err) < 0)
        return -ESRCH;
    autojson struct json *message = json_new_object();
    json_set_string(message, "signal", name);
    job_control(process->job, message, NULL, 0);
    return 0;
}

static void send_ports(const struct process *process)
{
    autojson struct json *message = json_new_object();
    struct json *ports = json_set(message, "ports", json_new_array());
    LIST_EACH (struct process_watcher, watcher, &process->watchers)
        if (watcher->port)
            json_append(ports, json_new_int(watcher->port));
    job_control(process->job, message, NULL, 0);
}

void process_watch(struct process *process, struct process_watcher *watcher)
{
    TAILQ_INSERT_TAIL(&process->watchers, watcher, link);
    if (watcher->port && process->job)
        send_ports(process);
}

void process_unwatch(struct process *process, struct process_watcher *watcher)
{
    TAILQ_REMOVE(&process->watchers, watcher, link);
    if (watcher->port && process->job)
        send_ports(process);
}

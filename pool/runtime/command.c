#include "pool/runtime/command.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/child.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "base/timer.h"
#include "base/units.h"
#include "proto/stream.h"

#define OUTPUT_MAX    (4 * MIB)
#define TAIL_KEPT     1200
#define PROGRESS_KEPT 160

struct output_pipe {
    struct command *command;
    int fd; /* the stream's */
    struct stream *stream;
    struct buf text;
};

struct command {
    struct command_plan plan; /* without its arrays and input, which were the caller's */
    struct child *child;
    struct timer *timer;
    struct output_pipe output;
    struct output_pipe errors;
    bool missing;
    struct error failure; /* our own error, not the program's; may be empty */
};

static bool is_passed_on(const char *name, const char *const *withheld)
{
    for (; withheld && *withheld; withheld++)
        if (text_equal(name, *withheld))
            return false;
    /* These are for the daemon's connection to systemd. Podman would pass them on to the
     * container. */
    return !spawn_is_service_variable(name);
}

void command_environment(struct strv *env, const char *const *withheld)
{
    for (char **entry = environ; *entry; entry++) {
        autofree char *name = mem_copy(*entry, strcspn(*entry, "="));
        if (is_passed_on(name, withheld))
            STRV_ADD(env, *entry);
    }
    /* MCP clients leave these out. Rootless Podman finds its state and its cgroups by them. */
    autofree char *runtime_folder = paths_runtime_folder();
    autofree char *home = paths_home();
    if (runtime_folder && !getenv("XDG_RUNTIME_DIR"))
        strv_printf(env, "XDG_RUNTIME_DIR=%s", runtime_folder);
    if (home && !getenv("HOME"))
        strv_printf(env, "HOME=%s", home);
    if (!getenv("PATH"))
        STRV_ADD(env, "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
}

static bool is_warning_or_hint(const char *line)
{
    return text_after(line, "WARN") || strstr(line, " level=warning ") ||
           strstr(line, " level=info ") || strstr(line, " --help'") ||
           text_after(line, "Trying to pull") || text_after(line, "Copying ") ||
           text_after(line, "command terminated with") || strstr(line, "] \"Unhandled Error\"");
}

char *command_error_summary(const char *errors)
{
    autostrv struct strv lines = {0};
    strv_split(&lines, errors, "\r\n");
    struct buf summary = {0};
    STRV_FOREACH (line, &lines) {
        if (is_warning_or_hint(line))
            continue;
        buf_add_text(&summary, summary.length ? " " : "");
        text_add_inert(&summary, line, strlen(line), false);
    }
    return buf_take(&summary);
}

static void release(struct command *command)
{
    child_abandon(command->child);
    timer_free(command->timer);
    stream_free(command->output.stream);
    stream_free(command->errors.stream);
    buf_free(&command->output.text);
    buf_free(&command->errors.text);
    free(command);
}

static void finish(struct command *command, int status)
{
    autofree char *error_text = command_error_summary(buf_text(&command->errors.text));
    if (!*error_text && status && !command->failure.text[0])
        error_set(&command->failure, EIO, "%s ended with status %d", command->plan.program, status);
    bool ours = command->failure.text[0];
    struct command_result result = {
        .succeeded = status == 0 && !ours,
        .missing = command->missing,
        .output = command->plan.progress ? "" : buf_text(&command->output.text),
        .error_text = ours ? command->failure.text : error_text,
    };
    command->plan.done(command->plan.context, &result);
    release(command);
}

static void hand_over_lines(struct command *command)
{
    struct buf *text = &command->output.text;
    for (const char *end; (end = memchr(buf_text(text), '\n', text->length));) {
        size_t length = (size_t)(end - buf_text(text));
        autofree char *line = mem_copy(buf_text(text), length);
        buf_consume(text, length + 1);
        command->plan.line(command->plan.context, line);
    }
}

static void bound(struct output_pipe *source)
{
    struct command *command = source->command;
    if (command->plan.line)
        hand_over_lines(command);
    if (source == &command->errors || command->plan.progress) {
        buf_add_tail(&source->text, "", 0, TAIL_KEPT);
    } else if (source->text.length > OUTPUT_MAX) {
        buf_truncate(&source->text, 0);
        error_set(&command->failure, EFBIG, "%s printed more than %s", command->plan.program,
                  units_size(OUTPUT_MAX).text);
        timer_start(command->timer, 0);
    }
}

static void on_received(void *context)
{
    struct output_pipe *source = context;
    const struct command_plan *plan = &source->command->plan;
    bound(source);
    if (!plan->progress)
        return;
    autostrv struct strv lines = {0};
    strv_split(&lines, buf_text(&source->text), "\r\n");
    if (!lines.count)
        return;
    const char *last = lines.items[lines.count - 1];
    autobuf struct buf line = {0};
    text_add_inert(&line, last, strnlen(last, PROGRESS_KEPT), false);
    plan->progress(plan->context, buf_text(&line));
}

static void on_closed(void *context)
{
    bound(context);
}

/* Does not wait for EOF on the pipes: a process that the command started, such as a machine, may
 * keep them open. */
static void on_child_exit(void *context, int status)
{
    struct command *command = context;
    command->child = NULL;
    struct output_pipe *sources[] = {&command->output, &command->errors};
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        buf_read(&sources[i]->text, sources[i]->fd, MIB); /* the most that a pipe holds */
        bound(sources[i]);
    }
    finish(command, status);
}

static void on_timer(void *context)
{
    struct command *command = context;
    if (!command->failure.text[0])
        error_set(&command->failure, ETIMEDOUT, "%s did not finish within %s",
                  command->plan.program, units_duration(command->plan.timeout).text);
    finish(command, -1);
}

/* Returns the end to write to, or -errno. */
static int open_output_pipe(struct command *command, struct output_pipe *source,
                            struct event_base *loop)
{
    static const struct stream_handlers handlers = {.received = on_received, .closed = on_closed};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(&command->failure, "cannot make a pipe for %s", command->plan.program);
    source->command = command;
    source->fd = ends[0];
    source->stream = stream_new(loop, ends[0], &source->text, &handlers, source);
    return ends[1];
}

static void start(struct command *command, struct event_base *loop, const struct command_plan *plan)
{
    autofree char *path = paths_find_program(plan->program, NULL);
    if (!path) {
        command->missing = true;
        error_set(&command->failure, ENOENT, "%s was not found", plan->program);
        return;
    }
    autoclose int output = open_output_pipe(command, &command->output, loop);
    autoclose int errors = open_output_pipe(command, &command->errors, loop);
    if (output < 0 || errors < 0)
        return;
    autoclose int input = plan->input ? file_in_memory(plan->input, strlen(plan->input)) : -1;
    if (plan->input && input < 0) {
        error_set(&command->failure, -input, "cannot give %s its input: %s", plan->program,
                  strerror(-input));
        return;
    }
    autospawn struct spawn spawn = {.fds = {input, output, errors}, .fd_count = 3};
    spawn.death_signal = plan->dies_with_daemon ? SIGKILL : 0;
    STRV_ADD(&spawn.argv, path);
    strv_add_all(&spawn.argv, plan->arguments);
    command_environment(&spawn.env, plan->withheld);
    command->child = child_start(loop, &spawn, on_child_exit, command, &command->failure);
}

struct command *command_start(struct event_base *loop, const struct command_plan *plan)
{
    struct command *command = mem_alloc(sizeof *command);
    command->plan = *plan;
    command->plan.arguments = command->plan.withheld = NULL;
    command->plan.input = NULL;
    command->plan.timeout = plan->timeout > 0 ? plan->timeout : COMMAND_TIMEOUT;
    command->timer = timer_new(loop, on_timer, command);
    start(command, loop, plan);
    timer_start(command->timer, command->child ? command->plan.timeout : 0);
    return command;
}

void command_cancel(struct command *command)
{
    if (command)
        release(command);
}

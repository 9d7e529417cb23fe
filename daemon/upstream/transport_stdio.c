/* A server that is a child process, with one message to a line on its stdin and stdout. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/child.h"
#include "base/paths.h"
#include "base/timer.h"
#include "daemon/upstream/transport.h"
#include "proto/lines.h"
#include "proto/stream.h"

enum phase {
    RUNNING,
    INPUT_CLOSED,
    TERMINATED,
    EXITED, /* what it wrote last is still being read */
    GONE,
};

struct process {
    struct transport transport;
    enum phase phase;
    struct child *child;
    pid_t group;
    int status;
    struct timer *timer;
    struct stream *input;
    struct stream *output;
    struct stream *errors;
    struct buf unread; /* the input's, which stays empty */
    struct lines lines;
    struct buf complaints;
};

static void release(struct process *process)
{
    timer_free(process->timer);
    stream_free(process->input);
    stream_free(process->output);
    stream_free(process->errors);
    buf_free(&process->unread);
    lines_free(&process->lines);
    buf_free(&process->complaints);
    definition_unref(process->transport.definition);
    free(process);
}

static char *diagnostics(const struct transport *transport)
{
    return transport_explain_stderr(transport, &((const struct process *)transport)->complaints);
}

static void report_exit(struct process *process)
{
    struct transport *transport = &process->transport;
    autofree char *words = diagnostics(transport);
    autofree char *why = mem_printf("it exited with status %d%s", process->status, words);
    transport->handlers->lost(transport->context, why);
}

static void advance(void *context)
{
    struct process *process = context;
    if (process->phase == RUNNING) {
        process->phase = INPUT_CLOSED;
        stream_free(TAKE(process->input));
        timer_start(process->timer, TRANSPORT_GRACE);
    } else if (process->phase == INPUT_CLOSED) {
        process->phase = TERMINATED;
        child_signal(process->child, SIGTERM);
        timer_start(process->timer, 2 * TRANSPORT_GRACE);
    } else if (process->phase == TERMINATED) {
        child_signal(process->child, SIGKILL);
    } else if (process->transport.handlers) {
        process->phase = GONE;
        report_exit(process);
    } else {
        release(process);
    }
}

static void await_final_output(struct process *process)
{
    if (process->phase == EXITED)
        timer_start(process->timer, process->output || process->errors ? TRANSPORT_GRACE : 0);
}

static void on_exited(void *context, int status)
{
    struct process *process = context;
    kill(-process->group, SIGKILL); /* what a wrapper such as npx left behind */
    process->child = NULL;
    process->status = status;
    process->phase = EXITED;
    await_final_output(process);
}

static void on_output(void *context)
{
    struct process *process = context;
    for (struct line line; lines_next(&process->lines, &line);)
        transport_deliver(&process->transport, &line);
}

static void on_output_closed(void *context)
{
    struct process *process = context;
    stream_free(TAKE(process->output));
    buf_add_char(&process->lines.pending, '\n');
    on_output(process);
    if (process->phase == RUNNING)
        advance(process);
    await_final_output(process);
}

static void on_errors(void *context)
{
    struct process *process = context;
    transport_bound_stderr(&process->complaints);
}

static void on_errors_closed(void *context)
{
    struct process *process = context;
    stream_free(TAKE(process->errors));
    await_final_output(process);
}

static void on_input_closed(void *context)
{
    struct process *process = context;
    if (process->phase == RUNNING)
        advance(process);
}

static int describe(const struct definition *definition, struct spawn *spawn, struct error *err)
{
    const char *command = definition->argv.items[0];
    if (!definition->program)
        return error_set(err, ENOENT,
                         "its command \"%.200s\" was not found on PATH; install it, or give its "
                         "full path",
                         command);
    STRV_ADD(&spawn->argv, definition->program);
    strv_add_all(&spawn->argv, (const char *const *)definition->argv.items + 1);
    JSON_FOREACH (variable, definition->env)
        strv_printf(&spawn->env, "%s=%s", json_key(variable), json_string(variable));
    spawn->folder = definition->folder;
    spawn->death_signal = SIGKILL;
    return 0;
}

/* Connects the child's next descriptor to a new stream. */
static struct stream *connect_pipe(struct process *process, struct spawn *spawn, struct buf *input,
                                   const struct stream_handlers *handlers)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return NULL;
    int theirs = spawn->fd_count == STDIN_FILENO ? 0 : 1;
    spawn->fds[spawn->fd_count++] = ends[theirs];
    return stream_new(process->transport.loop, ends[!theirs], input, handlers, process);
}

static int start(struct process *process, struct error *err)
{
    static const struct stream_handlers input = {.received = on_input_closed,
                                                 .closed = on_input_closed};
    static const struct stream_handlers output = {.received = on_output,
                                                  .closed = on_output_closed};
    static const struct stream_handlers errors = {.received = on_errors,
                                                  .closed = on_errors_closed};
    autospawn struct spawn spawn = {0};
    if (describe(process->transport.definition, &spawn, err) < 0)
        return -ENOENT;
    if ((process->input = connect_pipe(process, &spawn, &process->unread, &input)) &&
        (process->output = connect_pipe(process, &spawn, &process->lines.pending, &output)) &&
        (process->errors = connect_pipe(process, &spawn, &process->complaints, &errors)))
        process->child = child_start(process->transport.loop, &spawn, on_exited, process, err);
    else
        error_errno(err, "cannot make pipes for it");
    for (int n = 0; n < spawn.fd_count; n++)
        close(spawn.fds[n]);
    return process->child ? 0 : -EIO;
}

static struct transport *open_process(const struct transport *model, struct error *err)
{
    struct process *process = mem_alloc(sizeof *process);
    process->transport = *model;
    process->lines.limit = TRANSPORT_MESSAGE_MAX;
    process->timer = timer_new(model->loop, advance, process);
    definition_ref(model->definition);
    if (start(process, err) < 0) {
        release(process);
        return NULL;
    }
    process->group = child_pid(process->child);
    return &process->transport;
}

static int send_line(struct transport *transport, const struct json *message,
                     const struct json *schema, struct error *err)
{
    struct process *process = (struct process *)transport;
    if (!process->input) /* it is exiting, and `lost` will say why */
        return 0;
    if (stream_backlog(process->input) > TRANSPORT_BACKLOG_MAX)
        return error_set(err, ENOBUFS, "it has stopped reading its input");
    json_write(stream_output(process->input), message);
    buf_add_char(stream_output(process->input), '\n');
    stream_flush(process->input);
    return 0;
}

static void close_process(struct transport *transport)
{
    struct process *process = (struct process *)transport;
    transport->handlers = NULL;
    if (process->phase == RUNNING)
        advance(process);
    else if (process->phase >= EXITED)
        timer_start(process->timer, 0);
}

const struct transport_kind transport_stdio = {
    .open = open_process,
    .send = send_line,
    .diagnostics = diagnostics,
    .close = close_process,
};

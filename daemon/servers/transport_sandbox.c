#include "daemon/servers/transport_sandbox.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/timer.h"
#include "daemon/run/executor.h"
#include "daemon/servers/server_session.h"
#include "daemon/session/dispatch.h"
#include "proto/attach.h"
#include "proto/lines.h"

#define NOT_FOUND 127 /* the exit code */

/* It has `opening`, then `session` and a call, then neither. */
struct sandboxed {
    struct transport transport;
    struct server_opening *opening;
    struct session *session;
    struct caller caller;
    struct timer *stop; /* the next step after close() */

    struct buf unsent;
    size_t allowed; /* bytes that the executor has room for */
    struct lines lines;
    struct buf errors;
};

static struct sandboxed *sandboxed_of(struct caller *caller)
{
    return CONTAINER_OF(caller, struct sandboxed, caller);
}

static void release(struct sandboxed *server)
{
    timer_free(server->stop);
    buf_free(&server->unsent);
    lines_free(&server->lines);
    buf_free(&server->errors);
    definition_unref(server->transport.definition);
    free(server);
}

static char *without_secrets(const struct sandboxed *server, const char *text)
{
    struct buf out = {0};
    secrets_redact(server->transport.definition->secrets, &out, text, strlen(text));
    return buf_take(&out);
}

static void flush(struct sandboxed *server)
{
    size_t length = MIN(server->allowed, server->unsent.length);
    if (!length || !server->caller.call)
        return;
    server->allowed -= length;
    call_give_stdin(server->caller.call, buf_text(&server->unsent), length);
    buf_consume(&server->unsent, length);
}

static void on_want_stdin(struct caller *caller)
{
    struct sandboxed *server = sandboxed_of(caller);
    server->allowed += ATTACH_KEYS_GRANT;
    flush(server);
}

static void receive(struct sandboxed *server, const char *data, size_t length)
{
    buf_add(&server->lines.pending, data, length);
    for (struct line line; lines_next(&server->lines, &line);)
        transport_deliver(&server->transport, &line);
}

static bool on_output(struct caller *caller, bool is_stderr, const char *data, size_t length)
{
    struct sandboxed *server = sandboxed_of(caller);
    if (is_stderr) {
        buf_add(&server->errors, data, length);
        transport_bound_stderr(&server->errors);
    } else {
        receive(server, data, length);
    }
    return true;
}

static char *diagnostics(const struct transport *transport)
{
    return transport_explain_stderr(transport, &((const struct sandboxed *)transport)->errors);
}

static char *explain_end(const struct sandboxed *server, const struct result *result)
{
    struct buf why = {0};
    buf_printf(&why, "in the profile \"%s\": %s",
               server->transport.definition->confinement->profile,
               result->error ? result->error : "Exit code 0");
    if (result->exit_code == NOT_FOUND)
        buf_add_text(&why, ". For a program outside /usr, give the profile \"toolchains\": true, "
                           "or add the program's folder to its \"mounts\"");
    for (size_t i = 0; i < result->breaches.count; i++) {
        const struct breach *breach = &result->breaches.items[i];
        buf_printf(&why, ". It breached the %s limit%s%s", breach_kind_name(breach->kind),
                   *breach->detail ? ": " : "", breach->detail);
    }
    autofree char *words = server->errors.length ? diagnostics(&server->transport) : NULL;
    buf_add_text(&why, words ? words : "");
    return buf_take(&why);
}

static void on_finishing(struct call *call)
{
    struct sandboxed *server = sandboxed_of(call->caller);
    autofree char *error = call->result.error;
    call->result.error = error ? without_secrets(server, error) : NULL;
    transport_add_stderr(&server->transport, &server->errors, &call->result.err);
}

static void on_done(struct caller *caller, const struct call *call)
{
    struct sandboxed *server = sandboxed_of(caller);
    struct transport *transport = &server->transport;
    session_close(TAKE(server->session), false);
    receive(server, "\n", 1);
    autofree char *why = explain_end(server, &call->result);
    if (transport->handlers)
        transport->handlers->lost(transport->context, why);
    else
        timer_start(server->stop, 0);
}

/* The call is on record by now, so its arguments can get what the guest alone may know. */
static void start_run(struct call *call)
{
    const struct definition *definition = sandboxed_of(call->caller)->transport.definition;
    json_set(call->arguments, "argv", json_new_strings(&definition->argv));
    json_set(call->arguments, "env", json_copy(definition->env));
    json_set_string(call->arguments, "cwd", definition->folder);
    executor_start_server(call);
}

/* It is not in the table of tools, so no model can call it. */
static const struct tool server_tool = {
    .name = "server",
    .traits = TOOL_DESTRUCTIVE,
    .subject = "command",
    .start = start_run,
    .operation = "command",
    .runs_code = true,
};

static struct json *describe_for_record(const struct sandboxed *server)
{
    const struct definition *definition = server->transport.definition;
    autofree char *line = strv_join(&definition->argv, " ");
    autofree char *command = without_secrets(server, line);
    struct json *arguments = json_new_object();
    json_set_string(arguments, "command", command);
    json_set_string(arguments, "server", definition->name);
    return arguments;
}

static void on_opened(void *context, struct session *session, const char *error)
{
    struct sandboxed *server = context;
    server->opening = NULL;
    server->session = session;
    if (!session) {
        autofree char *why = without_secrets(server, error);
        server->transport.handlers->lost(server->transport.context, why);
        return;
    }
    struct call_request request = {
        .tool = &server_tool, .arguments = describe_for_record(server), .finishing = on_finishing};
    dispatch_call(session, &request, &server->caller);
}

static void on_stop(void *context)
{
    struct sandboxed *server = context;
    if (server->session)
        call_stop(server->caller.call, STATUS_CANCELLED, "The server was no longer needed");
    else
        release(server);
}

static struct transport *open_sandboxed(const struct transport *model, struct error *err)
{
    struct sandboxed *server = mem_alloc(sizeof *server);
    *server = (struct sandboxed){
        .transport = *model,
        .opening = server_session_open(model->sessions, model->definition, model->user, on_opened,
                                       server, err),
        .caller = {.done = on_done, .output = on_output, .want_stdin = on_want_stdin},
        .stop = timer_new(model->loop, on_stop, server),
        .lines.limit = TRANSPORT_MESSAGE_MAX,
    };
    definition_ref(model->definition);
    if (server->opening)
        return &server->transport;
    release(server);
    return NULL;
}

static int send_line(struct transport *transport, const struct json *message,
                     const struct json *schema, struct error *err)
{
    struct sandboxed *server = (struct sandboxed *)transport;
    if (server->unsent.length > TRANSPORT_BACKLOG_MAX)
        return error_set(err, ENOBUFS, "it has stopped reading its input");
    json_write(&server->unsent, message);
    buf_add_char(&server->unsent, '\n');
    flush(server);
    return 0;
}

static const char *ending(const struct transport *transport)
{
    const struct call *call = ((const struct sandboxed *)transport)->caller.call;
    return call && call->state >= CALL_ENDING ? call->result.error : NULL;
}

/* As on the host, a server that runs first gets the end of its input, and time to exit. */
static void close_sandboxed(struct transport *transport)
{
    struct sandboxed *server = (struct sandboxed *)transport;
    struct call *call = server->caller.call;
    bool is_running = call && call->state == CALL_RUNNING;
    transport->handlers = NULL;
    server_session_abandon(TAKE(server->opening));
    buf_free(&server->unsent);
    if (is_running)
        call_give_stdin(call, "", 0);
    timer_start(server->stop, is_running ? TRANSPORT_GRACE : 0);
}

const struct transport_kind transport_sandbox = {
    .open = open_sandboxed,
    .send = send_line,
    .diagnostics = diagnostics,
    .ending = ending,
    .close = close_sandboxed,
};

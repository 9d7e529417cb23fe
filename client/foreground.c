#include "client/foreground.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/base64.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "base/utf8.h"
#include "client/cgroup_warning.h"
#include "client/complain.h"
#include "client/input.h"
#include "proto/hello.h"

struct sink {
    int fd;
    const char *key;
    struct buf held; /* an incomplete UTF-8 sequence */
};

static volatile sig_atomic_t interrupted;

static void on_interrupt(int number)
{
    interrupted = number;
}

int foreground_read(const char *path, struct buf *out, struct error *err)
{
    autoclose int fd = text_equal(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    ssize_t count = fd < 0 ? -errno : 1;
    while (count > 0 && out->length <= JSONRPC_MESSAGE_MAX)
        count = buf_read(out, fd, 64 * KIB);
    if (count > 0)
        return error_set(err, EFBIG, "%s is larger than the 16 MiB that a call can carry", path);
    errno = (int)-count;
    return count < 0 ? error_errno(err, "cannot read %s", path) : 0;
}

/* A file or a pipe gets the bytes as they are. For a terminal, control characters are escaped. */
static int flush_sink(struct sink *sink, bool last)
{
    const char *text = buf_text(&sink->held);
    size_t length = sink->held.length;
    autobuf struct buf inert = {0};
    bool terminal = isatty(sink->fd);
    if (terminal && length) {
        uint32_t ignored;
        size_t start = utf8_floor(text, length, length - 1);
        if (!last && !utf8_decode(text + start, length - start, &ignored))
            length = start;
        text_add_inert(&inert, text, length, true);
    }
    int result = terminal ? file_write_all(sink->fd, buf_text(&inert), inert.length)
                          : file_write_all(sink->fd, text, length);
    buf_consume(&sink->held, length);
    return result;
}

static int show_output(struct sink sinks[2], const struct json *params, struct error *err)
{
    for (int i = 0; i < 2; i++) {
        const struct json *data = json_get(params, sinks[i].key);
        if (json_string(data))
            base64_decode(&sinks[i].held, json_string(data), json_length(data));
        if ((errno = -flush_sink(&sinks[i], !params)))
            return error_errno(err, "cannot write to %s", sinks[i].key);
    }
    return 0;
}

/* Asks the daemon to stop the run, and then to close the connection. */
static void cancel(struct connection *connection)
{
    struct json *params = json_new_object();
    json_set_int(params, "requestId", 1);
    connection_send(connection, jsonrpc_request(NULL, "notifications/cancelled", params), NULL);
    connection_send(connection, jsonrpc_request(NULL, HELLO_END, NULL), NULL);
    autobuf struct buf rest = {0};
    while (buf_read(&rest, connection->fd, 64 * KIB) > 0)
        buf_truncate(&rest, 0);
}

void foreground_show_wait(const struct json *notification, bool *told)
{
    const char *progress = json_get_string(json_get(notification, "params"), "message");
    if (*told || !progress || text_after(progress, "Running") || text_after(progress, "Waiting ("))
        return;
    complain("%s", progress);
    *told = true;
}

static int pass_signal(struct connection *connection, struct error *err)
{
    struct json *params = json_new_object();
    json_set_int(params, "number", interrupted);
    interrupted = 0;
    return connection_send(connection, jsonrpc_request(NULL, HELLO_SIGNAL, params), err);
}

static int await_result(struct connection *connection, bool passes_signals, struct json **reply,
                        struct error *err)
{
    struct sink sinks[] = {{STDOUT_FILENO, "stdout", {0}}, {STDERR_FILENO, "stderr", {0}}};
    struct input input = {0};
    bool told = false;
    int result = 0;
    while (result == 0 && !*reply && !interrupted) {
        autojson struct json *message = NULL;
        if ((result = input_forward(&input, connection, err)) < 0 ||
            (result = connection_receive(connection, &message, err)) < 0)
            result = result == -EINTR ? 0 : result;
        else if (jsonrpc_error_message(message))
            result = error_set(err, EREMOTEIO, "%s", jsonrpc_error_message(message));
        else if (text_equal(json_get_string(message, "method"), HELLO_OUTPUT))
            result = show_output(sinks, json_get(message, "params"), err);
        else if (text_equal(json_get_string(message, "method"), HELLO_WANT_INPUT))
            input_note_wanted(&input);
        else if (json_get(message, "method"))
            foreground_show_wait(message, &told);
        else
            *reply = json_take(message, "result");
        if (result == 0 && passes_signals && interrupted && !*reply)
            result = pass_signal(connection, err);
    }
    show_output(sinks, NULL, NULL);
    buf_free(&sinks[0].held);
    buf_free(&sinks[1].held);
    if (interrupted && !*reply)
        cancel(connection);
    return result;
}

static void save_image(const struct json *block, int64_t run, int number)
{
    const struct json *data = json_get(block, "data");
    autobuf struct buf bytes = {0};
    base64_decode(&bytes, json_string(data), json_length(data));
    /* Never over an existing file: run numbers start again with a new audit database. */
    for (int tries = 0;; tries++) {
        autofree char *suffix = tries ? mem_printf("-%d", tries) : mem_strdup("");
        autofree char *name = mem_printf("figure-%" PRId64 "-%d%s.png", run, number, suffix);
        autoclose int fd = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (fd < 0 && errno == EEXIST)
            continue;
        int result = fd < 0 ? -errno : file_write_all(fd, buf_text(&bytes), bytes.length);
        autofree char *path = realpath(name, NULL);
        if (result < 0)
            complain("cannot save %s: %s", name, strerror(-result));
        else
            complain("saved %s", path ? path : name);
        return;
    }
}

int foreground_conclude(const struct json *reply, bool quiet)
{
    const struct json *fields = json_get(reply, "structuredContent");
    const char *status = json_get_string(fields, "status");
    const char *error = json_get_string(fields, "error");
    int64_t exit_code = json_get_int(fields, "exitCode", 0);
    int number = 0;
    JSON_FOREACH (block, json_get(reply, "content"))
        if (json_get_string(block, "data"))
            save_image(block, json_get_int(fields, "run", 0), ++number);

    /* A plain exit code needs no message. */
    if (!quiet && error && !text_after(error, "Exit code"))
        complain("%s", error);
    JSON_FOREACH (notice, quiet ? NULL : json_get(fields, "notices"))
        complain("%s", json_string(notice));

    if (text_equal(status, "timeout"))
        return EXIT_TIMEOUT;
    return exit_code || text_equal(status, "success") ? (int)exit_code : EXIT_NOT_RUN;
}

static struct json *make_hello(const struct options *options)
{
    struct json *hello = connection_session_hello(options_get(options, "--profile"),
                                                  options_get(options, "--workspace"));
    json_set_string(hello, "keep", options_get(options, "--keep"));
    json_set_string(json_set(hello, "client", json_new_object()), "name", "sandboxctl");
    json_set_string(json_edit(hello, "env"), "MCP_BRIDGE_OUTPUT_MODE", "exact");
    json_set_string(hello, "output", options_get(options, "--json") ? "structured" : "streamed");
    return hello;
}

int foreground_hello(const struct options *options, struct json **hello, struct error *err)
{
    *hello = make_hello(options);
    int result = mount_option_add_to_hello(options, *hello, err);
    return result < 0 ? result : project_add_to_hello(options, *hello, err);
}

/* A person's first Ctrl-C cancels the run. A second kills us, which closes the connection. */
static void catch_signals(bool passes_signals)
{
    struct sigaction action = {.sa_handler = on_interrupt,
                               .sa_flags = passes_signals ? 0 : SA_RESETHAND};
    sigaction(SIGINT, &action, NULL);
    if (passes_signals)
        sigaction(SIGTERM, &action, NULL);
}

int foreground_await(struct connection *connection, const char *tool, const struct json *arguments,
                     bool passes_signals, struct json **reply)
{
    autojson struct json *id = json_new_int(1);
    struct json *params = json_new_object();
    json_set_string(params, "name", tool);
    json_set(params, "arguments", json_copy(arguments));
    json_set_int(json_set(params, "_meta", json_new_object()), "progressToken", 1);
    catch_signals(passes_signals);
    struct error err;
    int result = connection_send(connection, jsonrpc_request(id, "tools/call", params), &err);
    if (result == 0)
        result = await_result(connection, passes_signals, reply, &err);
    if (result == -EPIPE || (result == 0 && !*reply))
        return 128 + (result ? SIGPIPE : interrupted);
    if (result < 0)
        complain("%s", err.text);
    return result < 0 ? EXIT_NOT_RUN : 0;
}

int foreground_call(const struct options *options, const char *tool, struct json *arguments)
{
    autojson struct json *owned = arguments;
    struct error err;
    double timeout = 0;
    const char *asked = options_get(options, "--timeout");
    if (asked && (units_parse_duration(asked, &timeout, &err) < 0 ||
                  (timeout <= 0 && error_set(&err, EINVAL, "it must be above 0"))))
        return verb_usage("--timeout: %s", err.text);
    if (asked)
        json_set_double(arguments, "timeout", timeout);

    autojson struct json *hello = NULL;
    if (foreground_hello(options, &hello, &err) < 0)
        return verb_usage("%s", err.text);
    json_set_bool(hello, "streams_input",
                  text_equal(tool, "run_python") && !json_get(arguments, "stdin") &&
                      !json_get(arguments, "context") && input_exists());
    autojson struct json *welcome = NULL;
    autojson struct json *reply = NULL;
    autoconnection struct connection connection = {.fd = -1};
    if (connection_open(&connection, hello, true, &welcome, &err) < 0) {
        complain("%s", err.text);
        return EXIT_NOT_RUN;
    }
    connection_show_warnings(welcome);
    cgroup_warning_once(welcome);
    int status = foreground_await(&connection, tool, owned, false, &reply);
    if (status)
        return status;
    bool as_json = options_get(options, "--json");
    if (as_json)
        verb_print_json(json_get(reply, "structuredContent"));
    return foreground_conclude(reply, as_json);
}

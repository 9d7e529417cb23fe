#include "client/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/list.h"
#include "base/text.h"
#include "client/complain.h"
#include "client/connection.h"
#include "client/project.h"
#include "proto/hello.h"

#define READ_SIZE      (64 * KIB)
#define DIRECT_WAIT_MS 10
#define BACKLOG_MAX    (1 * MIB) /* queued for the daemon; past it, stdin waits */
#define ROOTS_WAIT     5.0       /* seconds */
#define ROOTS_CHECK_MS 100
#define ROOTS_ID       "sandboxd-roots"

struct unanswered {
    TAILQ_ENTRY(unanswered) link;
    struct json *id;
};

struct relay {
    struct json *hello;
    struct connection daemon;
    struct buf unsent;
    struct lines input;
    bool input_ended;
    bool client_gone;
    TAILQ_HEAD(, unanswered) unanswered;
    struct error failure; /* why there is no connection; may be empty */

    bool wants_roots;  /* the folder of --project was refused, and the client was not yet asked */
    bool asked_roots;  /* and has not answered */
    double hold_until; /* for that answer, `unsent` waits until then; or 0 */

    /* Of the line being looked at. */
    const struct line *line;
    size_t requests;
};

static void to_client(struct relay *relay, const char *data, size_t length)
{
    relay->client_gone |= file_write_all(STDOUT_FILENO, data, length) < 0;
}

static void send_error(struct relay *relay, const struct json *id, int code, const char *message)
{
    autojson struct json *null = json_new_null();
    autojson struct json *response = jsonrpc_error(id ? id : null, code, message);
    autobuf struct buf line = {0};
    json_write(&line, response);
    buf_add_char(&line, '\n');
    to_client(relay, buf_text(&line), line.length);
}

static void drop(struct relay *relay, struct unanswered *request)
{
    TAILQ_REMOVE(&relay->unanswered, request, link);
    json_free(request->id);
    free(request);
}

static void forget(struct relay *relay, const struct json *id)
{
    LIST_EACH (struct unanswered, request, &relay->unanswered) {
        if (json_equal(request->id, id)) {
            drop(relay, request);
            return;
        }
    }
}

static void fail_unanswered(struct relay *relay, const char *message)
{
    LIST_EACH_SAFE (struct unanswered, request, &relay->unanswered) {
        send_error(relay, request->id, JSONRPC_INTERNAL_ERROR, message);
        drop(relay, request);
    }
}

static bool connect_to_daemon(struct relay *relay, bool start_daemon)
{
    autojson struct json *welcome = NULL;
    struct error err;
    if (connection_open(&relay->daemon, relay->hello, start_daemon, &welcome, &err) < 0) {
        if (start_daemon) {
            complain("%s", err.text);
            error_set(&relay->failure, EIO, "sandboxd: %s", err.text);
        }
        return false;
    }
    if (!json_get(relay->hello, "resume"))
        connection_show_warnings(welcome);
    relay->wants_roots =
        json_true(json_get(welcome, "no_project")) && !json_get(relay->hello, "revision");
    json_set(relay->hello, "resume", json_take(welcome, "resume"));
    relay->failure.text[0] = '\0';
    fcntl(relay->daemon.fd, F_SETFL, O_NONBLOCK);
    return true;
}

static void on_disconnect(struct relay *relay)
{
    connection_close(&relay->daemon);
    buf_free(&relay->unsent);
    fail_unanswered(relay,
                    "The connection to sandboxd was lost. This request may have been carried "
                    "out in part, and was not sent again; the next one reconnects.");
}

/* The two messages whose params matter here: one is replayed, the other ends a request. */
static void note_params(struct relay *relay, const struct skim *skim)
{
    bool cancels = skim_method_is(skim, "notifications/cancelled");
    autojson struct json *parsed = NULL;
    if (!cancels && !skim_method_is(skim, "initialize"))
        return;
    json_parse(relay->line->text, relay->line->length, &parsed, NULL);
    const struct json *params = json_get(parsed, "params");
    if (cancels) {
        forget(relay, json_get(params, "requestId"));
    } else if (json_get_string(params, "protocolVersion") && relay->line->length < 64 * KIB) {
        json_set(relay->hello, "revision", json_copy(json_get(params, "protocolVersion")));
        json_set(relay->hello, "capabilities", json_copy(json_get(params, "capabilities")));
        json_set(relay->hello, "client", json_copy(json_get(params, "clientInfo")));
    }
}

/* Once the handshake is over, and before the session has done anything. */
static void ask_for_roots(struct relay *relay)
{
    static const char request[] =
        "{\"jsonrpc\":\"2.0\",\"id\":\"" ROOTS_ID "\",\"method\":\"roots/list\"}\n";
    relay->wants_roots = false;
    if (!json_get(json_get(relay->hello, "capabilities"), "roots") ||
        !TAILQ_EMPTY(&relay->unanswered))
        return;
    to_client(relay, request, strlen(request));
    relay->asked_roots = true;
    relay->hold_until = clock_now() + ROOTS_WAIT;
}

/* Returns whether the line answers ask_for_roots(). A root that comes in time gets a new session.
 */
static bool take_roots(struct relay *relay, const struct line *line)
{
    autojson struct json *answer = NULL;
    json_parse(line->text, line->length, &answer, NULL);
    if (json_get(answer, "method") || !text_equal(json_get_string(answer, "id"), ROOTS_ID))
        return false;
    bool in_time = relay->hold_until > 0;
    relay->asked_roots = false;
    relay->hold_until = 0;
    if (!in_time || !project_use_roots(relay->hello, json_get(json_get(answer, "result"), "roots")))
        return true;
    connection_close(&relay->daemon);
    json_free(json_take(relay->hello, "resume"));
    if (!connect_to_daemon(relay, true)) {
        buf_free(&relay->unsent);
        fail_unanswered(relay, relay->failure.text);
    }
    return true;
}

static void on_client_message(void *context, const struct skim *skim)
{
    struct relay *relay = context;
    struct json *id = skim->is_response ? NULL : skim_id(skim);
    if (id) {
        struct unanswered *request = mem_alloc(sizeof *request);
        request->id = id;
        TAILQ_INSERT_TAIL(&relay->unanswered, request, link);
        relay->requests++;
    }
    if (!skim->batch)
        note_params(relay, skim);
    if (relay->wants_roots && skim_method_is(skim, "notifications/initialized"))
        ask_for_roots(relay);
}

/* Writes a large line without copying it, while the daemon keeps up. Returns the bytes sent. */
static size_t send_directly(struct relay *relay, const struct line *line)
{
    struct pollfd daemon = {.fd = relay->daemon.fd, .events = POLLOUT};
    size_t sent = 0;
    while (!relay->unsent.length && sent < line->length && poll(&daemon, 1, DIRECT_WAIT_MS) > 0) {
        ssize_t count = write(daemon.fd, line->text + sent, line->length - sent);
        if (count <= 0)
            break;
        sent += (size_t)count;
    }
    return sent;
}

static void from_client(struct relay *relay, const struct line *line)
{
    if (line->overflow) {
        autojson struct json *id = line->overflow->batch ? NULL : skim_id(line->overflow);
        send_error(relay, id, JSONRPC_INVALID_REQUEST,
                   "Invalid request: the message is larger than 16 MiB");
        return;
    }
    if (relay->asked_roots && take_roots(relay, line))
        return;
    /* Of several messages that are not a batch, the daemon refuses the last, and only that. */
    bool is_batch = line->text[strspn(line->text, " \t\r")] == '[';
    struct skim skim = {.found = is_batch ? on_client_message : NULL, .context = relay};
    relay->line = line;
    relay->requests = 0;
    skim_feed(&skim, line->text, line->length);
    if (!is_batch && skim.complete)
        on_client_message(relay, &skim);
    relay->line = NULL;

    /* A notification does not start a daemon. A malformed line must get an error reply. */
    bool wants_answer = relay->requests || !skim.complete;
    if (relay->daemon.fd < 0 && !(wants_answer && connect_to_daemon(relay, true))) {
        fail_unanswered(relay, relay->failure.text);
        return;
    }
    size_t sent = line->length > BACKLOG_MAX ? send_directly(relay, line) : 0;
    buf_add(&relay->unsent, line->text + sent, line->length - sent);
    buf_add_char(&relay->unsent, '\n');
}

static void end_session(struct relay *relay)
{
    /* After a restart the daemon keeps our files until it hears that the session is over. */
    if (relay->daemon.fd >= 0 ||
        (json_get(relay->hello, "resume") && connect_to_daemon(relay, false)))
        buf_add_text(&relay->unsent, "{\"jsonrpc\":\"2.0\",\"method\":\"" HELLO_END "\"}\n");
}

static void read_client(struct relay *relay)
{
    ssize_t count = buf_read(&relay->input.pending, STDIN_FILENO, READ_SIZE);
    relay->input_ended = count <= 0 && count != -EAGAIN;
    if (relay->input_ended)
        buf_add_char(&relay->input.pending, '\n');
    for (struct line line; lines_next(&relay->input, &line);)
        if (!lines_is_blank(&line))
            from_client(relay, &line);
    if (relay->input_ended)
        end_session(relay);
}

static void on_daemon_message(void *context, const struct skim *skim)
{
    autojson struct json *id = skim->is_response ? skim_id(skim) : NULL;
    if (id)
        forget(context, id);
}

/* Only whole lines are passed on, so a daemon that dies cannot leave the client half of one. */
static void read_daemon(struct relay *relay)
{
    struct lines *lines = &relay->daemon.lines;
    ssize_t count = buf_read(&lines->pending, relay->daemon.fd, READ_SIZE);
    for (struct line line; lines_next(lines, &line);) {
        if (line.length)
            to_client(relay, line.text, line.length + 1);
        struct skim skim = {.found = on_daemon_message, .context = relay};
        skim_feed(&skim, line.text, line.length);
    }
    if (count <= 0 && count != -EAGAIN)
        on_disconnect(relay);
}

static void turn(struct relay *relay)
{
    bool reading = !relay->input_ended && relay->unsent.length < BACKLOG_MAX;
    if (relay->hold_until > 0 && (!reading || clock_now() >= relay->hold_until))
        relay->hold_until = 0;
    int wait_ms = relay->hold_until > 0 ? ROOTS_CHECK_MS : -1;
    bool writing = relay->unsent.length && wait_ms < 0;
    /* poll(), because epoll refuses a regular file as stdin. */
    struct pollfd fds[] = {
        {.fd = relay->daemon.fd, .events = writing ? POLLIN | POLLOUT : POLLIN},
        {.fd = reading ? STDIN_FILENO : -1, .events = POLLIN},
        {.fd = STDOUT_FILENO},
    };
    if (poll(fds, COUNT_OF(fds), wait_ms) < 0)
        return;
    relay->client_gone |= fds[2].revents != 0;
    /* The daemon first, so that a request is not sent to one that is already known to be gone. */
    if (fds[0].revents & ~POLLOUT)
        read_daemon(relay);
    if (fds[1].revents)
        read_client(relay);
    ssize_t written = relay->unsent.length && relay->hold_until == 0
                          ? buf_write(&relay->unsent, relay->daemon.fd)
                          : 0;
    if (written < 0 && written != -EAGAIN) {
        /* This makes a live daemon close the connection. Its last output is still read. */
        shutdown(relay->daemon.fd, SHUT_WR);
        buf_free(&relay->unsent);
    }
}

int relay_run(struct json *hello)
{
    struct relay relay = {.hello = hello, .daemon = {.fd = -1}, .input.limit = JSONRPC_MESSAGE_MAX};
    TAILQ_INIT(&relay.unanswered);
    connect_to_daemon(&relay, true);
    while (!relay.client_gone && (!relay.input_ended || relay.daemon.fd >= 0))
        turn(&relay);

    LIST_EACH_SAFE (struct unanswered, request, &relay.unanswered)
        drop(&relay, request);
    connection_free(&relay.daemon);
    lines_free(&relay.input);
    buf_free(&relay.unsent);
    return relay.failure.text[0] ? 1 : 0;
}

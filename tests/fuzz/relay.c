/* The shim, between a client and daemons that a script plays. Each line is a letter and the rest,
 * in which a tab stands for a newline, and "`" for 600 KiB of letters.
 *
 *   c, C   the client sends it, with or without a newline
 *   d, D   the daemon does
 *   x      the daemon hangs up
 *   o      the next daemon welcomes with this JSON; if it is none, no daemon can be reached
 *
 * No line is changed, cut, or sent twice, and no request is left waiting. The only path that exists
 * is /project. */
#include "client/relay.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/text.h"
#include "client/connection.h"
#include "proto/hello.h"
#include "tests/fuzz/fuzz.h"

#define BULK      (600 * KIB)
#define BULKS_MAX 2

WRAP(connection_open);

/* Our end of one of the shim's sockets. */
struct end {
    int fd;
    struct buf unsent;
    struct buf sent;
    struct buf received;
};

static struct scene {
    struct buf script;
    struct json *welcome;
    struct end client;
    struct end daemon; /* the buffers go on from one daemon to the next */
    size_t bulks;
} * scene;

static int open_end(struct end *end)
{
    int fds[2];
    HOLDS(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, fds) == 0);
    end->fd = fds[0];
    return fds[1];
}

static void drop_half_line(struct buf *buf)
{
    const char *last = memrchr(buf_text(buf), '\n', buf->length);
    buf_truncate(buf, last ? (size_t)(last + 1 - buf_text(buf)) : 0);
}

/* Returns whether anything happened. */
static bool pump(struct end *end)
{
    return end->fd >= 0 && (buf_read(&end->received, end->fd, MIB) > 0 ||
                            (end->unsent.length && buf_write(&end->unsent, end->fd) > 0));
}

static void hang_up_daemon(void)
{
    struct end *daemon = &scene->daemon;
    while (pump(daemon))
        continue;
    mem_close_at(&daemon->fd);
    buf_free(&daemon->unsent);
    drop_half_line(&daemon->sent);
    drop_half_line(&daemon->received);
}

int fake_connection_open(struct connection *connection, const struct json *hello, bool start_daemon,
                         struct json **welcome, struct error *err)
{
    if (!scene)
        return real_connection_open(connection, hello, start_daemon, welcome, err);
    HOLDS(connection->fd < 0);
    HOLDS(!json_get(hello, "workspace") ||
          text_equal(json_get_string(hello, "workspace"), fuzz_folder()));
    fuzz_check_round_trip(hello);
    hang_up_daemon();
    if (!scene->welcome)
        return error_set(err, ECONNREFUSED, "no daemon is running");
    connection->fd = open_end(&scene->daemon);
    connection->lines.limit = JSONRPC_MESSAGE_MAX;
    *welcome = json_copy(scene->welcome);
    return 0;
}

static char *resolve(const char *path)
{
    return text_equal(path, "/project") ? mem_strdup(fuzz_folder()) : NULL;
}

static void say(struct end *end, const char *text, bool ends_line)
{
    static char bulk[BULK];
    for (const char *at = text; *at; at++) {
        if (*at == '`' && scene->bulks++ < BULKS_MAX)
            buf_add(&end->unsent, memset(bulk, 'z', sizeof bulk), sizeof bulk);
        else
            buf_add(&end->unsent, *at == '\t' ? "\n" : at, 1);
    }
    buf_add(&end->unsent, "\n", ends_line);
    buf_add(&end->sent, buf_text(&end->unsent), end->unsent.length);
}

static void perform(const char *line)
{
    if (*line == 'c' || *line == 'C') {
        say(&scene->client, line + 1, *line == 'c');
    } else if ((*line == 'd' || *line == 'D') && scene->daemon.fd >= 0) {
        say(&scene->daemon, line + 1, *line == 'd');
    } else if (*line == 'x') {
        hang_up_daemon();
    } else if (*line == 'o') {
        json_free(TAKE(scene->welcome));
        json_parse(line + 1, strlen(line + 1), &scene->welcome, NULL);
    }
}

static void go_on(void)
{
    if (pump(&scene->daemon) || pump(&scene->client))
        return;
    autofree char *line = NULL;
    if (scene->client.unsent.length) { /* the shim holds its input back, until the daemon reads */
        HOLDS(scene->daemon.fd >= 0);
        hang_up_daemon();
    } else if (scene->daemon.unsent.length) { /* the shim has closed that connection */
        hang_up_daemon();
    } else if ((line = fuzz_next_line(&scene->script))) {
        perform(line);
    } else if (scene->client.fd >= 0) {
        mem_close_at(&scene->client.fd);
    } else {
        HOLDS(scene->daemon.fd >= 0); /* or it would wait for ever */
        hang_up_daemon();
    }
}

/* Moves `at` past the next of `lines` that is this one, if there is any. */
static bool comes_next(const struct strv *lines, size_t *at, const char *line)
{
    for (size_t i = *at; i < lines->count; i++) {
        if (text_equal(lines->items[i], line)) {
            *at = i + 1;
            return true;
        }
    }
    return false;
}

/* What the shim adds are its own errors, its question about roots, and the end of the session. */
static void check_passed_on(const struct strv *sent, const struct strv *got, bool to_client)
{
    size_t at = 0;
    STRV_FOREACH (line, got) {
        if (comes_next(sent, &at, line))
            continue;
        autojson struct json *own = NULL;
        HOLDS(json_parse(line, strlen(line), &own, NULL) == 0);
        HOLDS(jsonrpc_classify(own, NULL) != JSONRPC_INVALID);
        HOLDS((to_client && jsonrpc_error_message(own)) ||
              text_equal(json_get_string(own, "method"), to_client ? "roots/list" : HELLO_END));
    }
}

/* Returns them with batches taken apart, or NULL unless each is a valid message. */
static struct json *parse_all(const struct strv *lines)
{
    autojson struct json *all = json_new_array();
    STRV_FOREACH (line, lines) {
        autojson struct json *value = NULL;
        if (json_parse(line, strlen(line), &value, NULL) < 0)
            return NULL;
        if (json_type(value) != JSON_ARRAY)
            json_append(all, TAKE(value));
        JSON_FOREACH (message, value)
            json_append(all, json_copy(message));
    }
    JSON_FOREACH (message, all)
        if (jsonrpc_classify(message, NULL) == JSONRPC_INVALID)
            return NULL;
    return TAKE(all);
}

static size_t count_with_id(const struct json *messages, enum jsonrpc_kind kind,
                            const struct json *id)
{
    size_t count = 0;
    JSON_FOREACH (message, messages)
        count += jsonrpc_classify(message, NULL) == kind && json_equal(jsonrpc_id(message), id);
    return count;
}

/* The shim answers what the daemon has not, and nothing else. */
static void check_answers(const struct json *asked, const struct json *by_daemon,
                          const struct json *got, bool cancels)
{
    JSON_FOREACH (message, asked) {
        const struct json *id = jsonrpc_id(message);
        if (jsonrpc_classify(message, NULL) != JSONRPC_REQUEST)
            continue;
        size_t requests = count_with_id(asked, JSONRPC_REQUEST, id);
        size_t answers = count_with_id(got, JSONRPC_RESPONSE, id);
        HOLDS(answers >= requests || cancels);
        HOLDS(answers <= requests + count_with_id(by_daemon, JSONRPC_RESPONSE, id));
    }
}

static void check_streams(const struct end *client, const struct end *daemon)
{
    const struct buf *streams[] = {&client->sent, &daemon->received, &daemon->sent,
                                   &client->received};
    struct strv lines[COUNT_OF(streams)] = {0};
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        strv_split(&lines[i], buf_text(streams[i]), "\r\n");
    HOLDS(!client->received.length ||
          buf_text(&client->received)[client->received.length - 1] == '\n');
    check_passed_on(&lines[0], &lines[1], false);
    check_passed_on(&lines[2], &lines[3], true);

    autojson struct json *asked = parse_all(&lines[0]);
    autojson struct json *by_daemon = parse_all(&lines[2]);
    autojson struct json *got = parse_all(&lines[3]);
    autofree char *text = json_text(asked);
    if (asked && by_daemon && !strchr(buf_text(&client->sent), '\r') &&
        !strchr(buf_text(&daemon->sent), '\r'))
        check_answers(asked, by_daemon, got, strstr(text, "notifications/cancelled"));
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        strv_free(&lines[i]);
}

static void free_end(struct end *end)
{
    mem_close_at(&end->fd);
    buf_free(&end->unsent);
    buf_free(&end->sent);
    buf_free(&end->received);
}

void fuzz_relay(const char *data, size_t size)
{
    size_t descriptors = fuzz_count_descriptors();
    struct scene own = {.welcome = json_new_object(), .daemon.fd = -1};
    autojson struct json *hello = json_new_object();
    scene = &own;
    fuzz_instead_of_resolving = resolve;
    json_set_string(own.welcome, "resume", "token");
    json_set_bool(own.welcome, "no_project", true);
    buf_add(&own.script, data, size);
    signal(SIGPIPE, SIG_IGN);

    int input = fuzz_swap_descriptor(STDIN_FILENO, open_end(&own.client));
    int output = fuzz_swap_descriptor(STDOUT_FILENO, fuzz_new_file());
    fuzz_catch_printing();
    fuzz_instead_of_waiting = go_on;
    relay_run(hello);
    fuzz_instead_of_waiting = NULL;
    fuzz_check_printing();
    close(fuzz_swap_descriptor(STDIN_FILENO, input));
    fuzz_drain_file(fuzz_swap_descriptor(STDOUT_FILENO, output), &own.client.received);

    hang_up_daemon();
    check_streams(&own.client, &own.daemon);
    scene = NULL;
    fuzz_instead_of_resolving = NULL;
    free_end(&own.client);
    free_end(&own.daemon);
    json_free(own.welcome);
    buf_free(&own.script);
    HOLDS(fuzz_count_descriptors() == descriptors);
}

#include "tests/fuzz/stage.h"

#include <endian.h>
#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <sqlite3.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"
#include "daemon/daemon.h"
#include "db/audit_format.h"
#include "proto/jsonrpc.h"
#include "proto/lines.h"

#define FRAME_LETTERS "OEUQPDNWVL" /* from FRAME_STDOUT on */
#define ENDS_MAX      64           /* in all of one script */
#define CALLS_MAX     64
#define CLIENTS       4
#define BULK          (40 * KIB)
#define TRACE_WIDTH   400
#define BULKS_MAX     48

extern const size_t guest_boot_size;

enum role {
    CLIENT,
    GUEST,
    TUNNEL,
    WEB,
};

/* Our end of one of the daemon's sockets. */
struct end {
    enum role role;
    int fd; /* negative once it is closed */
    struct buf unsent;
    struct lines received;
    size_t boot_left; /* a guest's stream starts with its source */
    size_t asked;
    size_t answered;
    bool is_counted; /* it is a session, and each of its lines was one request */
};

struct open_call {
    struct end *guest; /* NULL once it has ended */
    uint32_t id;
};

static struct stage {
    const struct play *play;
    const char *script;
    size_t size;
    int web; /* listens */
    bool is_over;
    size_t bulks;
    char question[64]; /* what a client must quote to answer the latest one */
    struct end ends[ENDS_MAX];
    size_t end_count;
    struct end *clients[CLIENTS];
    struct open_call calls[CALLS_MAX];
    size_t call_count;
} stage;

#define EACH_END(end)                                                                              \
    for (struct end *end = stage.ends; end < stage.ends + stage.end_count; end++) /* NOLINT */

static bool is_traced;

static void trace(const char *who, const char *text, size_t length)
{
    if (!is_traced)
        return;
    autobuf struct buf inert = {0};
    text_add_inert(&inert, text, fuzz_piece(length, 0, TRACE_WIDTH), false);
    fprintf(stderr, "%-9s %s\n", who, buf_text(&inert));
}

/* Takes over `fd`. */
static struct end *add_end(enum role role, int fd)
{
    HOLDS(fd >= 0 && fcntl(fd, F_SETFL, O_NONBLOCK) == 0);
    if (stage.is_over || stage.end_count == ENDS_MAX) {
        close(fd);
        return NULL;
    }
    struct end *end = &stage.ends[stage.end_count++];
    *end = (struct end){role, fd, .received = {.limit = JSONRPC_MESSAGE_MAX, .has_blocks = true}};
    return end;
}

static bool start_guest(int fd)
{
    struct end *guest = add_end(GUEST, fd);
    if (!guest)
        return false;
    autojson struct json *facts = json_new_object();
    json_set_bool(facts, "filtered", true);
    frame_add(&guest->unsent, FRAME_READY, 0, facts, NULL, 0);
    guest->boot_left = guest_boot_size;
    return true;
}

static bool connect_tunnel(int fd, const struct address *address, uint16_t port)
{
    HOLDS(stage.play->connect);
    stage.play->connect(address, port);
    return add_end(TUNNEL, fd) != NULL;
}

static void look_up(struct destination *place)
{
    HOLDS(stage.play->look_up);
    stage.play->look_up(place);
}

static void note_question(const struct json *message)
{
    const char *token = json_get(message, "method")
                            ? json_get_string(message, "id")
                            : json_get_string(json_get(message, "result"), "requestState");
    if (token)
        snprintf(stage.question, sizeof stage.question, "%s", token);
}

static void read_as_client(struct end *client)
{
    for (struct line line; lines_next(&client->received, &line);) {
        autojson struct json *message = NULL;
        trace("to client", line.text, line.length);
        if (line.is_block)
            continue;
        HOLDS(json_parse(line.text, line.length, &message, NULL) == 0);
        if (json_type(message) == JSON_ARRAY)
            continue;
        HOLDS(text_equal(json_get_string(message, "jsonrpc"), "2.0"));
        client->answered += !json_get(message, "method");
        HOLDS(!client->is_counted || client->answered <= client->asked);
        note_question(message);
        if (stage.play->to_client)
            stage.play->to_client(message);
    }
}

static void read_as_guest(struct end *guest)
{
    struct buf *input = &guest->received.pending;
    size_t boot = fuzz_piece(input->length, 0, guest->boot_left);
    buf_consume(input, boot);
    guest->boot_left -= boot;
    struct frame frame;
    for (int found; (found = frame_peek(input, &frame));) {
        HOLDS(found > 0 && frame.type < FRAME_READY);
        trace("to guest", frame.payload, frame.length);
        autojson struct json *message = frame_message(&frame);
        HOLDS(message || frame.type != FRAME_START);
        if (frame.type == FRAME_START && stage.call_count < CALLS_MAX)
            stage.calls[stage.call_count++] = (struct open_call){guest, frame.call};
        if (stage.play->to_guest)
            stage.play->to_guest(&frame, message);
        buf_consume(input, FRAME_HEADER_SIZE + frame.length);
    }
}

static void read_as_server(const struct end *server)
{
    const struct buf *received = &server->received.pending;
    trace("to server", buf_text(received), received->length);
    if (server->role == WEB && stage.play->to_web)
        stage.play->to_web(received);
}

/* Returns whether anything happened. */
static bool pump(struct end *end)
{
    bool has_sent = end->unsent.length && buf_write(&end->unsent, end->fd) > 0;
    ssize_t count = buf_read(&end->received.pending, end->fd, 16 * KIB);
    if (count == -EAGAIN)
        return has_sent;
    if (count <= 0)
        mem_close_at(&end->fd);
    else if (end->role == CLIENT)
        read_as_client(end);
    else if (end->role == GUEST)
        read_as_guest(end);
    else
        read_as_server(end);
    return true;
}

static void settle(void)
{
    for (bool is_busy = true; is_busy;) {
        size_t ends_before = stage.end_count;
        is_busy = false;
        HOLDS(event_base_loop(outside->loop, EVLOOP_NONBLOCK) >= 0);
        for (int fd; (fd = accept4(stage.web, NULL, NULL, SOCK_CLOEXEC)) >= 0;)
            add_end(WEB, fd);
        EACH_END(end)
        is_busy |= end->fd >= 0 && pump(end);
        is_busy |= stage.end_count > ends_before;
    }
}

static void add_expanded(struct buf *out, const char *text, size_t length, bool knows_secret)
{
    static char bulk[BULK];
    for (const char *at = text; at < text + length; at++) {
        if (*at == '^')
            buf_add_text(out, "\r\n");
        else if (*at == '~' && knows_secret)
            buf_add_text(out, STAGE_SECRET);
        else if (*at == '`' && stage.bulks++ < BULKS_MAX)
            buf_add(out, memset(bulk, 'z', sizeof bulk), sizeof bulk);
        else
            buf_add(out, *at == '\t' ? "\n" : at, 1);
    }
}

static int open_socket(const char *name, bool listens)
{
    autofree char *path = mem_printf("%s/%s", fuzz_folder(), name);
    struct sockaddr_un address;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    HOLDS(paths_socket_address(path, &address, NULL) == 0);
    if (listens)
        HOLDS(bind(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
              listen(fd, SOMAXCONN) == 0);
    else if (connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        mem_close_at(&fd); /* the script has stopped the daemon */
    return fd;
}

static struct end *find_client(size_t number, const char *first_line)
{
    struct end **client = &stage.clients[number % CLIENTS];
    if (*client && (*client)->fd >= 0)
        return *client;
    int fd = open_socket("daemon", false);
    if ((*client = fd < 0 ? NULL : add_end(CLIENT, fd)))
        (*client)->is_counted = strstr(first_line, "\"session\"") != NULL;
    return *client;
}

static void act_as_client(char letter, size_t number, const char *line, size_t size)
{
    autobuf struct buf filled = {0};
    for (const char *at = line; at < line + size; at++)
        buf_add(&filled, *at == '$' ? stage.question : at, *at == '$' ? strlen(stage.question) : 1);
    const char *text = buf_text(&filled);
    size_t length = filled.length;
    struct end *client = find_client(number, text);
    if (!client)
        return;
    struct buf *out = &client->unsent;
    int name = (int)strcspn(text, " ");
    const char *params = text[name] ? text + name : "{}";
    client->is_counted &= letter == 'm' || letter == 't';
    if (letter == 'm' || letter == 't')
        buf_printf(out, "{\"jsonrpc\":\"2.0\",\"id\":%zu,\"method\":", ++client->asked);
    if (letter == 'm') {
        buf_printf(out, "\"%.*s\",\"params\":%s}\n", name, text, params);
    } else if (letter == 't') {
        buf_printf(out, "\"tools/call\",\"params\":{\"name\":\"%.*s\",\"arguments\":%s}}\n", name,
                   text, params);
    } else if (letter == 'c') {
        buf_add(out, text, length);
        buf_add_char(out, '\n');
    } else if (letter == 'b') {
        autobuf struct buf block = {0};
        add_expanded(&block, text, length, false);
        lines_begin_block(out, block.length);
        buf_add(out, buf_text(&block), block.length);
    } else {
        mem_close_at(&client->fd);
    }
}

static struct open_call *find_call(size_t number)
{
    for (size_t i = stage.call_count; i--;)
        if (stage.calls[i].guest && stage.calls[i].guest->fd >= 0 && number-- == 0)
            return &stage.calls[i];
    return NULL;
}

static void act_as_guest(char letter, size_t number, const char *text, size_t length)
{
    struct open_call *call = find_call(number);
    if (!call)
        return;
    struct end *guest = call->guest;
    if (letter == 'k') {
        mem_close_at(&guest->fd);
        return;
    }
    autobuf struct buf payload = {0};
    add_expanded(&payload, text, length, false);
    struct frame frame = {
        (enum frame_type)(FRAME_STDOUT + (strchr(FRAME_LETTERS, letter) - FRAME_LETTERS)), call->id,
        buf_text(&payload), payload.length};
    uint32_t words[] = {htole32((uint32_t)frame.length), htole32(frame.call)};
    buf_add(&guest->unsent, &words[0], sizeof words[0]);
    buf_add_char(&guest->unsent, (char)frame.type);
    buf_add(&guest->unsent, &words[1], sizeof words[1]);
    buf_add(&guest->unsent, frame.payload, frame.length);
    if (frame.type == FRAME_DONE)
        call->guest = NULL;
    if (stage.play->from_guest)
        stage.play->from_guest(&frame);
}

static struct end *find_server(size_t number)
{
    for (size_t i = stage.end_count; i--;)
        if (stage.ends[i].role >= TUNNEL && stage.ends[i].fd >= 0 && number-- == 0)
            return &stage.ends[i];
    return NULL;
}

static void act_as_server(char letter, size_t number, const char *text, size_t length)
{
    struct end *server = find_server(number);
    if (!server)
        return;
    if (letter == 'r')
        buf_add_text(&server->unsent, "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n"
                                      "Mcp-Session-Id: s1\r\nConnection: close\r\n\r\n");
    add_expanded(&server->unsent, text, length, server->role == WEB);
    settle();
    if (letter != 'w')
        mem_close_at(&server->fd);
}

static void perform(const char *script, size_t size)
{
    for (const char *line = script, *end; line < script + size; line = end + 1) {
        end = memchr(line, '\n', (size_t)(script + size - line));
        end = end ? end : script + size;
        if (end - line < 2 || !line[0])
            continue;
        size_t number = (size_t)line[1] % 8;
        size_t length = (size_t)(end - line) - 2;
        autofree char *text = mem_copy(line + 2, length);
        trace("script", line, length + 2);
        if (strchr("mtcbh", line[0]))
            act_as_client(line[0], number, text, length);
        else if (strchr(FRAME_LETTERS "k", line[0]))
            act_as_guest(line[0], number, text, length);
        else if (strchr("wrx", line[0]))
            act_as_server(line[0], number, text, length);
        else if (stage.play->act)
            stage.play->act(line[0], number, text, length);
        settle();
    }
}

int64_t stage_ask_audit(const char *query)
{
    autofree char *path = paths_in_state(AUDIT_FILE);
    sqlite3 *db;
    sqlite3_stmt *statement;
    HOLDS(sqlite3_open_v2(path, &db, SQLITE_OPEN_READONLY, NULL) == SQLITE_OK);
    HOLDS(sqlite3_prepare_v2(db, query, -1, &statement, NULL) == SQLITE_OK);
    HOLDS(sqlite3_step(statement) == SQLITE_ROW);
    int64_t number = sqlite3_column_int64(statement, 0);
    sqlite3_finalize(statement);
    sqlite3_close(db);
    return number;
}

static void trace_log(enum log_level level, const struct log_fields *fields, const char *message)
{
    trace("log", message, strlen(message));
}

static void set_up(const struct play *play)
{
    is_traced |= getenv("STAGE_TRACE") != NULL;
    fuzz_start_afresh();
    fuzz_put_file("config", play->config, strlen(play->config));
    HOLDS(!play->folder || file_make_folders(play->folder) == 0);
    fuzz_set_path("SANDBOXD_CONFIG", "config");
    fuzz_set_path("SANDBOXD_SOCKET", "daemon");
    setenv("TOKEN", STAGE_SECRET, true);
    log_set_sink(trace_log);
}

/* With its guests and servers gone, the daemon has nothing to wait for. */
static void stop(void)
{
    stage.is_over = true;
    mem_close_at(&stage.web);
    EACH_END(end)
    {
        end->is_counted &= end->fd >= 0 && !end->unsent.length;
        if (end->role != CLIENT)
            mem_close_at(&end->fd);
    }
    settle();
    raise(SIGTERM);
    do
        settle();
    while (stage.play->end_one && stage.play->end_one());
    EACH_END(end)
    {
        HOLDS(!end->is_counted || end->answered == end->asked);
        mem_close_at(&end->fd);
        buf_free(&end->unsent);
        lines_free(&end->received);
    }
}

static void drive(void)
{
    perform(stage.play->opening, strlen(stage.play->opening));
    perform(stage.script, stage.size);
    stop();
}

void stage_play(const struct play *play, const char *script, size_t size)
{
    autofree char *web_socket = mem_printf("%s/web", fuzz_folder());
    struct outside world = {web_socket, drive, start_guest, connect_tunnel, look_up, play->folder};
    struct sigaction on_interrupt;
    struct sigaction on_terminate;
    sigaction(SIGINT, NULL, &on_interrupt); /* a daemon that stops ignores these */
    sigaction(SIGTERM, NULL, &on_terminate);
    size_t descriptors = fuzz_count_descriptors();
    outside = &world;
    set_up(play);
    stage = (struct stage){play, script, size, open_socket("web", true)};

    struct error err;
    struct daemon *daemon = daemon_new(&err);
    if (!daemon)
        fuzz_fail(__FILE__, __LINE__, err.text);
    daemon_run(daemon);

    HOLDS(stage_ask_audit("SELECT count(*) FROM runs WHERE status = 'running'") == 0);
    HOLDS(fuzz_count_descriptors() == descriptors);
    outside = NULL;
    sigaction(SIGINT, &on_interrupt, NULL);
    sigaction(SIGTERM, &on_terminate, NULL);
}

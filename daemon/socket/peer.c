#include "daemon/socket/peer.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/paths.h"
#include "base/text.h"
#include "base/timer.h"
#include "daemon/mcp/mcp.h"
#include "daemon/session/keep_hint.h"
#include "daemon/socket/listener.h"
#include "pool/runtime.h"
#include "proto/hello.h"
#include "proto/stream.h"

#define HELLO_MAX       (256 * KIB)
#define HELLO_WAIT      30.0 /* seconds */
#define FOLDER_WAIT     8.0  /* less than clients give a handshake */
#define SHUTDOWN_GRACE  6.0
#define QUEUE_WAIT      3.0
#define HANG_UP_CHECK   0.1
#define BACKLOG_MAX     (1 * MIB)
#define LINES_PER_TURN  64
#define CONNECTIONS_MAX 512 /* of one uid other than the owner's */

enum peer_state {
    PEER_GREETING,
    PEER_CHECKING, /* the folder that its hello names; its other lines wait */
    PEER_SESSION,
    PEER_CONTROL,
    PEER_DRAINING, /* it is owed answers, and nothing more is read */
    PEER_CLOSED,   /* it is freed on a later turn of the loop */
};

struct peer {
    TAILQ_ENTRY(peer) link;
    struct peers *peers;
    struct env *env;
    struct identity identity;
    enum peer_state state;
    int fd;
    bool on_spare;
    struct stream *stream;
    struct lines lines;
    struct timer *deadline; /* for the hello, and for the last answers at shutdown */
    struct timer *review;

    /* Until the hello is answered. */
    struct json *hello_id;
    struct client_hello *hello;
    struct offload *folder_check;
    char *no_project; /* why the folder of --project was refused, or NULL */

    /* For a session. */
    struct session *session;
    struct mcp *mcp;
    struct mcp_sink mcp_sink;
    struct timer *queue_timeout; /* runs while a full queue pauses the input */
    bool had_calls_running;      /* when that timer was started */
    bool refusing;               /* it ran out, so input is read although the queue is full */

    /* For a control connection. */
    struct control *control;
    struct control_sink control_sink;
};

static void peer_send(struct peer *peer, struct json *message)
{
    if (peer->stream)
        stream_send(peer->stream, message);
    else
        json_free(message);
}

static bool peer_is_behind(const struct peer *peer)
{
    return peer->stream && stream_backlog(peer->stream) > BACKLOG_MAX;
}

static void close_peer(void *context)
{
    struct peer *peer = context;
    if (peer->state == PEER_CLOSED)
        return;
    peer->state = PEER_CLOSED;

    offload_abandon(TAKE(peer->folder_check));
    stream_free(TAKE(peer->stream));
    listener_reclaim_spare(peer->peers->listener);
    mcp_free(TAKE(peer->mcp));
    control_free(TAKE(peer->control));
    if (peer->session) {
        keep_hint_note_end(peer->session);
        session_close(TAKE(peer->session), false);
    }
    timer_start(peer->review, 0);
}

static void release(struct peer *peer)
{
    TAILQ_REMOVE(&peer->peers->all, peer, link);
    timer_free(peer->deadline);
    timer_free(peer->review);
    timer_free(peer->queue_timeout);
    lines_free(&peer->lines);
    free(peer->no_project);
    json_free(peer->hello_id);
    client_hello_free(peer->hello);
    identity_free(&peer->identity);
    free(peer);
}

/* Stops reading, and closes once all answers have been sent. */
static void peer_finish(struct peer *peer)
{
    peer->state = PEER_DRAINING;
    offload_abandon(TAKE(peer->folder_check));
    timer_start(peer->review, 0);
}

/* Whichever side is the older has to be started again. */
static int refuse_protocol(const struct env *env, int64_t protocol, struct error *err)
{
    /* `sandboxctl stop` would be refused just as this peer is. */
    autofree char *command = text_equal(env->socket_path, PATHS_SYSTEM_SOCKET)
                                 ? mem_strdup(hello_restart_command(env->socket_path))
                                 : mem_printf("kill %d", getpid());
    autofree char *fix =
        protocol > HELLO_PROTOCOL
            ? mem_printf("restart it with `%s`", command)
            : mem_strdup("restart your MCP client, with the sandbox-mcp that came with the daemon");
    return error_set(err, EPROTO,
                     "the running daemon is sandboxd " VERSION ", which speaks protocol %d and "
                     "not %lld; %s",
                     HELLO_PROTOCOL, (long long)protocol, fix);
}

static void refuse(struct peer *peer, const char *why)
{
    peer_send(peer, jsonrpc_error(peer->hello_id, JSONRPC_INVALID_REQUEST, why));
    peer_finish(peer);
}

/* Takes over `reply`. */
static void welcome(struct peer *peer, enum peer_state state, struct json *reply)
{
    json_set_string(reply, "version", VERSION);
    json_set_bool(reply, "installed", !paths_self_is_gone());
    peer->state = state;
    timer_stop(peer->deadline);
    peer->lines.limit = JSONRPC_MESSAGE_MAX;
    peer_send(peer, jsonrpc_result(peer->hello_id, reply));
    client_hello_free(TAKE(peer->hello));
}

static void tell_of_project(struct peer *peer, struct strv *warnings)
{
    const char *folder = peer->session->profile->spec->workspace_folder;
    if (peer->no_project)
        strv_printf(warnings, "--project mounts no folder: %s", peer->no_project);
    if (peer->hello->resume || peer->hello->output) /* told before, or sandboxctl prints that */
        return;
    if (peer->no_project)
        session_notice(peer->session,
                       "No project is mounted (%s). For work on the user's files, ask them to "
                       "start their client in the project's folder.",
                       peer->no_project);
    else if (peer->hello->is_root && folder)
        session_notice(peer->session, "/workspace is the user's real folder %s: changes are real.",
                       folder);
}

static void open_session(struct peer *peer, const struct folder_verdict *folder)
{
    const struct client_hello *hello = peer->hello;
    autostrv struct strv warnings = {0};
    struct error err;
    peer->session =
        session_open(peer->peers->sessions, &peer->identity, hello, folder, &warnings, &err);
    if (!peer->session) {
        refuse(peer, err.text);
        return;
    }
    tell_of_project(peer, &warnings);
    struct json *reply = json_new_object();
    json_set_bool(reply, "no_project", peer->no_project != NULL);
    json_set_string(reply, "resume", peer->session->token);
    json_set_bool(reply, "shares_workspaces", true);
    json_set_bool(reply, "takes_mounts", true);
    json_set_bool(reply, "serves_agent_shell", true);
    json_set(reply, "warnings", json_new_strings(&warnings));
    if (peer->env->pool_env.no_cgroups && !peer->session->profile->spec->runtime->has_engine)
        json_set_string(reply, "no_cgroups", peer->env->pool_env.no_cgroups);
    peer->mcp = mcp_new(&peer->mcp_sink, peer->session, hello);
    peer->lines.has_blocks = hello->streams_input;
    if (hello->streams_input && (hello->visit || hello->join)) /* so that a whole block fits */
        setsockopt(peer->fd, SOL_SOCKET, SO_SNDBUF, &(int){BACKLOG_MAX}, sizeof(int));
    welcome(peer, PEER_SESSION, reply);
}

static int admit(struct peer *peer, const struct client_hello *hello, struct error *err);

static void admit_without_project(struct peer *peer, const char *why)
{
    struct error err;
    peer->no_project = mem_strdup(why);
    client_hello_drop_folder(peer->hello);
    if (admit(peer, peer->hello, &err) < 0)
        refuse(peer, err.text);
}

static void on_folder_checked(void *context, const struct folder_verdict *verdict)
{
    struct peer *peer = context;
    peer->folder_check = NULL;
    if (verdict->allowed)
        open_session(peer, verdict);
    else if (peer->hello->is_project && peer->hello->folder && !verdict->folder)
        admit_without_project(peer, verdict->why_not.text);
    else
        refuse(peer, verdict->why_not.text);
    timer_start(peer->review, 0);
}

static int admit(struct peer *peer, const struct client_hello *hello, struct error *err)
{
    struct env *env = peer->env;
    if (hello->protocol != HELLO_PROTOCOL)
        return refuse_protocol(env, hello->protocol, err);

    if (hello->is_control) {
        if (!identity_is_admin(&peer->identity) && !config_serves(env->config, &peer->identity))
            return error_set(err, EPERM, "no profile of this daemon lists uid %u in its \"users\"",
                             peer->identity.uid);
        peer->control = control_new(peer->peers->control, &peer->identity, &peer->control_sink);
        welcome(peer, PEER_CONTROL, json_new_object());
        return 0;
    }
    if (peer->on_spare)
        return error_set(err, EMFILE,
                         "the daemon is out of file descriptors; try again when another session "
                         "has ended, or raise its limit (ulimit -n, or LimitNOFILE in its unit)");
    if (!hello->folder && !hello->mounts) {
        open_session(peer, NULL);
        return 0;
    }
    peer->state = PEER_CHECKING;
    timer_start(peer->deadline, FOLDER_WAIT);
    peer->folder_check = host_folder_check_start(env->config, &env->pool_env, &peer->identity,
                                                 hello, on_folder_checked, peer, err);
    return peer->folder_check ? 0 : -EPERM;
}

static void greet(struct peer *peer, const struct line *line)
{
    struct error err;
    autojson struct json *request = NULL;
    json_parse(line->text, line->length, &request, NULL);
    peer->hello_id = json_copy(jsonrpc_id(request));
    peer->hello = client_hello_parse(json_take(request, "params"));
    if (!text_equal(json_get_string(request, "method"), HELLO_METHOD))
        refuse(peer, "this socket is not MCP; connect through sandbox-mcp");
    else if (admit(peer, peer->hello, &err) < 0)
        refuse(peer, err.text);
}

static void on_deadline(void *context)
{
    struct peer *peer = context;
    if (peer->state != PEER_CHECKING) {
        close_peer(peer);
        return;
    }
    autofree char *why =
        mem_printf("cannot use that folder as %s: its file system, or that of your home "
                   "folder, does not answer; check for a hung mount",
                   peer->hello->mounts ? "a mount or the workspace" : "the workspace");
    refuse(peer, why);
    timer_start(peer->deadline, SHUTDOWN_GRACE);
}

/* A full queue holds the input back while calls keep ending, so that a long file of requests can
 * be piped in. If none ends for a while, we read on and refuse, so that cancellations get in.
 * The wait for a sandbox does not count: no call can end in it, and it has a limit of its own. */
static bool must_wait(struct peer *peer)
{
    if (peer_is_behind(peer) || peer->state == PEER_CHECKING)
        return true;
    bool full = peer->session && queue_is_full(&peer->session->workspace->queue);
    if (full && !peer->refusing && !timer_running(peer->queue_timeout)) {
        peer->had_calls_running = peer->session->workspace->queue.running_count > 0;
        timer_start(peer->queue_timeout, QUEUE_WAIT);
    }
    return full && !peer->refusing;
}

static void on_received(void *context)
{
    struct peer *peer = context;
    struct line line;
    for (int count = 0; peer->state < PEER_DRAINING; count++) {
        if (count == LINES_PER_TURN || must_wait(peer)) {
            stream_pause(peer->stream, true);
            timer_start(peer->review, 0);
            return;
        }
        if (!lines_next(&peer->lines, &line))
            return;
        if (lines_is_blank(&line))
            continue;
        if (peer->state == PEER_GREETING)
            greet(peer, &line);
        else if (peer->state == PEER_CONTROL)
            control_receive(peer->control, &line);
        else if (line.is_block)
            mcp_take_block(peer->mcp, &line);
        else if (!mcp_receive(peer->mcp, &line))
            peer_finish(peer);
    }
    lines_free(&peer->lines); /* we read on only to notice a hang-up */
}

/* While a full queue holds the input back, no read tells us of a hang-up. Nor would EV_CLOSED, if
 * the other side left something unread: libevent takes that for an error, and spins. */
static void regulate_input(struct peer *peer)
{
    stream_pause(peer->stream, must_wait(peer));
    if (!timer_running(peer->queue_timeout))
        return;
    if (poll(&(struct pollfd){.fd = peer->fd}, 1, 0) > 0)
        close_peer(peer);
    else if (!timer_running(peer->review))
        timer_start(peer->review, HANG_UP_CHECK);
}

static void review(void *context)
{
    struct peer *peer = context;
    if (peer->state == PEER_CLOSED) {
        release(peer);
        return;
    }
    if (peer->session && !peer_is_behind(peer))
        LIST_EACH (struct call, call, &peer->session->calls)
            call_resume_output(call);
    if (peer->state != PEER_DRAINING)
        regulate_input(peer);
    else if (!mcp_owes_answers(peer->mcp) && !stream_backlog(peer->stream))
        close_peer(peer);
    else
        stream_pause(peer->stream, false);
}

static void on_queue_timeout(void *context)
{
    struct peer *peer = context;
    peer->refusing = peer->had_calls_running;
    timer_start(peer->review, 0);
}

static void send_mcp(struct mcp_sink *sink, struct json *message)
{
    peer_send(CONTAINER_OF(sink, struct peer, mcp_sink), message);
}

static void send_block(struct mcp_sink *sink, const char *data, size_t length)
{
    struct peer *peer = CONTAINER_OF(sink, struct peer, mcp_sink);
    struct stream *stream = peer->stream;
    if (!stream)
        return;
    lines_begin_block(stream_output(stream), length);
    stream_flush(stream);
    /* What the socket takes at once need not be copied. After an error, the stream meets it too. */
    ssize_t count = stream_backlog(stream) ? 0 : write(peer->fd, data, length);
    size_t sent = count < 0 ? 0 : (size_t)count;
    buf_add(stream_output(stream), data + sent, length - sent);
    stream_flush(stream);
}

static bool is_behind(struct mcp_sink *sink)
{
    return peer_is_behind(CONTAINER_OF(sink, struct peer, mcp_sink));
}

static bool is_reading(struct mcp_sink *sink)
{
    return CONTAINER_OF(sink, struct peer, mcp_sink)->state == PEER_SESSION;
}

static void on_answered(struct mcp_sink *sink, bool made_room)
{
    struct peer *peer = CONTAINER_OF(sink, struct peer, mcp_sink);
    if (made_room) {
        peer->refusing = false;
        timer_stop(peer->queue_timeout);
    }
    timer_start(peer->review, 0);
}

static void send_control(struct control_sink *sink, struct json *message)
{
    peer_send(CONTAINER_OF(sink, struct peer, control_sink), message);
}

static void finish_control(struct control_sink *sink)
{
    peer_finish(CONTAINER_OF(sink, struct peer, control_sink));
}

static void wind_down(struct peer *peer)
{
    if (peer->state == PEER_CLOSED)
        return;
    /* A shim that has sent sandboxd/end will not reconnect. */
    bool resumable = peer->state == PEER_SESSION;
    peer_finish(peer);
    timer_start(peer->deadline, SHUTDOWN_GRACE);
    if (peer->session)
        session_close(TAKE(peer->session), resumable);
}

void peers_wind_down(struct peers *peers)
{
    LIST_EACH (struct peer, peer, &peers->all)
        wind_down(peer);
}

static bool has_too_many(const struct peers *peers, const struct identity *identity)
{
    size_t count = 0;
    LIST_EACH (struct peer, peer, &peers->all)
        count += peer->identity.uid == identity->uid;
    return count >= CONNECTIONS_MAX;
}

void peers_accept(void *context, int fd, bool on_spare)
{
    static const struct stream_handlers handlers = {
        .received = on_received, .drained = review, .closed = close_peer};
    struct peers *peers = context;
    struct identity identity = {0};
    if (identity_of_peer(fd, &identity) < 0 ||
        (!identity_is_owner(&identity) && has_too_many(peers, &identity))) {
        identity_free(&identity);
        close(fd);
        return;
    }
    struct event_base *loop = peers->sessions->env->loop;
    struct peer *peer = mem_alloc(sizeof *peer);
    *peer = (struct peer){
        .peers = peers,
        .env = peers->sessions->env,
        .identity = identity,
        .fd = fd,
        .stream = stream_new(loop, fd, &peer->lines.pending, &handlers, peer),
        .lines = {.limit = HELLO_MAX},
        .deadline = timer_new(loop, on_deadline, peer),
        .review = timer_new(loop, review, peer),
        .queue_timeout = timer_new(loop, on_queue_timeout, peer),
        .on_spare = on_spare,
        .mcp_sink = {.send = send_mcp,
                     .send_block = send_block,
                     .is_behind = is_behind,
                     .is_reading = is_reading,
                     .answered = on_answered},
        .control_sink = {.fd = fd, .send = send_control, .finish = finish_control},
    };
    TAILQ_INSERT_TAIL(&peers->all, peer, link);
    timer_start(peer->deadline, HELLO_WAIT);
}

#include "daemon/socket/peer.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/child.h"
#include "base/paths.h"
#include "base/text.h"
#include "base/timer.h"
#include "daemon/mcp/mcp.h"
#include "daemon/run/executor.h"
#include "daemon/socket/control.h"
#include "daemon/socket/listener.h"
#include "pool/runtime.h"
#include "proto/hello.h"
#include "proto/stream.h"

#define HELLO_MAX       (256 * KIB)
#define HELLO_WAIT      30.0 /* seconds */
#define FOLDER_WAIT     8.0  /* less than clients give a handshake */
#define FAREWELL_WAIT   6.0
#define QUEUE_PATIENCE  3.0
#define HANG_UP_CHECK   0.1
#define BACKLOG_MAX     (1 * MIB)
#define LINES_PER_TURN  64
#define CONNECTIONS_MAX 512 /* of one uid other than the owner's */

void peer_send(struct peer *peer, struct json *message)
{
    if (peer->stream)
        stream_send(peer->stream, message);
    else
        json_free(message);
}

bool peer_is_behind(const struct peer *peer)
{
    return peer->stream && stream_backlog(peer->stream) > BACKLOG_MAX;
}

static void close_peer(void *context)
{
    struct peer *peer = context;
    if (peer->state == PEER_CLOSED)
        return;
    peer->state = PEER_CLOSED;
    child_abandon(TAKE(peer->reader));
    offload_abandon(TAKE(peer->host_folder_check));
    stream_free(TAKE(peer->stream));
    listener_reclaim_spare(peer->daemon->listener);
    mcp_free(TAKE(peer->mcp));
    control_drop_pending(peer);
    if (peer->session)
        session_close(TAKE(peer->session), false);
    timer_start(peer->review, 0);
}

static void release(struct peer *peer)
{
    TAILQ_REMOVE(&peer->daemon->peers, peer, link);
    timer_free(peer->deadline);
    timer_free(peer->review);
    timer_free(peer->patience);
    lines_free(&peer->lines);
    json_free(peer->hello);
    identity_free(&peer->identity);
    free(peer);
}

void peer_finish(struct peer *peer)
{
    peer->state = PEER_DRAINING;
    offload_abandon(TAKE(peer->host_folder_check));
    timer_start(peer->review, 0);
}

/* Whichever side is the older has to be started again. */
static int refuse_protocol(const struct daemon *daemon, int64_t protocol, struct error *err)
{
    /* `sandboxctl stop` would be refused just as this peer is. */
    autofree char *command = text_equal(daemon->socket_path, PATHS_SYSTEM_SOCKET)
                                 ? mem_strdup(hello_restart_command(daemon->socket_path))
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
    peer_send(peer, jsonrpc_error(jsonrpc_id(peer->hello), JSONRPC_INVALID_REQUEST, why));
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
    peer_send(peer, jsonrpc_result(jsonrpc_id(peer->hello), reply));
    json_free(TAKE(peer->hello));
}

static void open_session(struct peer *peer, const struct folder_verdict *folder)
{
    const struct json *hello = json_get(peer->hello, "params");
    autostrv struct strv warnings = {0};
    struct error err;
    peer->session = session_open(peer->daemon, &peer->identity, hello, folder, &warnings, &err);
    if (!peer->session) {
        refuse(peer, err.text);
        return;
    }
    struct json *reply = json_new_object();
    json_set_string(reply, "resume", peer->session->token);
    json_set(reply, "warnings", json_new_strings(&warnings));
    if (peer->daemon->site.no_cgroups && !peer->session->profile->spec->runtime->has_engine)
        json_set_string(reply, "no_cgroups", peer->daemon->site.no_cgroups);
    peer->mcp = mcp_new(peer, hello);
    welcome(peer, PEER_SESSION, reply);
}

static void on_folder_checked(void *context, const struct folder_verdict *verdict)
{
    struct peer *peer = context;
    peer->host_folder_check = NULL;
    if (verdict->folder)
        open_session(peer, verdict);
    else
        refuse(peer, verdict->why_not.text);
    timer_start(peer->review, 0);
}

static int admit(struct peer *peer, const struct json *hello, struct error *err)
{
    struct daemon *daemon = peer->daemon;
    int64_t protocol = json_get_int(hello, "protocol", 0);
    if (protocol != HELLO_PROTOCOL)
        return refuse_protocol(daemon, protocol, err);

    if (text_equal(json_get_string(hello, "role"), "control")) {
        if (!control_is_admin(peer) && !config_serves(daemon->config, &peer->identity))
            return error_set(err, EPERM, "no profile of this daemon lists uid %u in its \"users\"",
                             peer->identity.uid);
        welcome(peer, PEER_CONTROL, json_new_object());
        return 0;
    }
    if (peer->on_spare)
        return error_set(err, EMFILE,
                         "the daemon is out of file descriptors; try again when another session "
                         "has ended, or raise its limit (ulimit -n, or LimitNOFILE in its unit)");
    if (!json_get_string(hello, "workspace")) {
        open_session(peer, NULL);
        return 0;
    }
    peer->state = PEER_CHECKING;
    timer_start(peer->deadline, FOLDER_WAIT);
    peer->host_folder_check =
        host_folder_check_start(daemon, &peer->identity, hello, on_folder_checked, peer, err);
    return peer->host_folder_check ? 0 : -EPERM;
}

static void greet(struct peer *peer, const struct line *line)
{
    struct error err;
    json_parse(line->text, line->length, &peer->hello, NULL);
    if (!text_equal(json_get_string(peer->hello, "method"), HELLO_METHOD))
        refuse(peer, "this socket is not MCP; connect through sandbox-mcp");
    else if (admit(peer, json_get(peer->hello, "params"), &err) < 0)
        refuse(peer, err.text);
}

static void on_deadline(void *context)
{
    struct peer *peer = context;
    if (peer->state != PEER_CHECKING) {
        close_peer(peer);
        return;
    }
    refuse(peer, "cannot use that folder as the workspace: its file system, or that of your home "
                 "folder, does not answer; check for a hung mount");
    timer_start(peer->deadline, FAREWELL_WAIT);
}

/* A full queue holds the input back while calls keep ending, so that a long file of requests can
 * be piped in. If none ends for a while, we read on and refuse, so that cancellations get in.
 * The wait for a sandbox does not count: no call can end in it, and it has a limit of its own. */
static bool must_wait(struct peer *peer)
{
    if (peer_is_behind(peer) || peer->state == PEER_CHECKING)
        return true;
    bool full = peer->session && executor_is_full(peer->session->executor);
    if (full && !peer->refusing && !timer_running(peer->patience)) {
        peer->had_calls_running = executor_is_running(peer->session->executor);
        timer_start(peer->patience, QUEUE_PATIENCE);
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
            control_receive(peer, &line);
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
    if (!timer_running(peer->patience))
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
        executor_resume_output(peer->session->executor);
    if (peer->state != PEER_DRAINING)
        regulate_input(peer);
    else if (!mcp_owes_answers(peer->mcp) && !stream_backlog(peer->stream))
        close_peer(peer);
    else
        stream_pause(peer->stream, false);
}

static void lose_patience(void *context)
{
    struct peer *peer = context;
    peer->refusing = peer->had_calls_running;
    timer_start(peer->review, 0);
}

void peer_note_answer(struct peer *peer, bool made_room)
{
    if (made_room) {
        peer->refusing = false;
        timer_stop(peer->patience);
    }
    timer_start(peer->review, 0);
}

void peer_wind_down(struct peer *peer)
{
    if (peer->state == PEER_CLOSED)
        return;
    /* A shim that has said goodbye will not be back. */
    bool resumable = peer->state == PEER_SESSION;
    peer_finish(peer);
    timer_start(peer->deadline, FAREWELL_WAIT);
    if (peer->session)
        session_close(TAKE(peer->session), resumable);
}

static bool has_too_many(const struct daemon *daemon, const struct identity *identity)
{
    size_t count = 0;
    LIST_EACH (struct peer, peer, &daemon->peers)
        count += peer->identity.uid == identity->uid;
    return count >= CONNECTIONS_MAX;
}

void peer_accept(struct daemon *daemon, int fd, bool on_spare)
{
    static const struct stream_handlers handlers = {on_received, review, close_peer};
    struct identity identity = {0};
    if (identity_of_peer(fd, &identity) < 0 ||
        (!identity_is_owner(&identity) && has_too_many(daemon, &identity))) {
        identity_free(&identity);
        close(fd);
        return;
    }
    struct event_base *loop = daemon->site.loop;
    struct peer *peer = mem_alloc(sizeof *peer);
    *peer = (struct peer){
        .daemon = daemon,
        .identity = identity,
        .fd = fd,
        .stream = stream_new(loop, fd, &peer->lines.pending, &handlers, peer),
        .lines = {.limit = HELLO_MAX},
        .deadline = timer_new(loop, on_deadline, peer),
        .review = timer_new(loop, review, peer),
        .patience = timer_new(loop, lose_patience, peer),
        .on_spare = on_spare,
    };
    TAILQ_INSERT_TAIL(&daemon->peers, peer, link);
    timer_start(peer->deadline, HELLO_WAIT);
}

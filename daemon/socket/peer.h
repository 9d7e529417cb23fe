/* One connection to the socket: its lines, its hello, and its flow control.
 *
 * After the hello it is either a session, whose lines are MCP, or a control connection. The two
 * never mix, so nothing that an MCP client writes reaches a control method. */
#pragma once

#include "daemon/session/session.h"
#include "proto/lines.h"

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
    struct daemon *daemon;
    struct identity identity;
    enum peer_state state;
    struct session *session;
    struct mcp *mcp;
    int fd;
    struct child *reader;    /* of the audit, writing to `fd` */
    struct inquiry *inquiry; /* of `sandboxctl servers` */
    struct reload_waiter reload;
    struct json *pending_id; /* of the one control request that is answered later */

    /* Private. */
    struct stream *stream;
    struct lines lines;
    struct json *hello; /* the request, while it is PEER_CHECKING */
    struct offload *host_folder_check;
    struct timer *deadline; /* for the hello, and for the last answers at shutdown */
    struct timer *review;
    struct timer *patience; /* with a full queue: until we stop waiting for room in it */
    bool had_calls_running; /* when `patience` was started */
    bool refusing;
    bool on_spare;
};

/* Takes over the descriptor. If that is the daemon's last, `on_spare`, it gets no session. */
void peer_accept(struct daemon *daemon, int fd, bool on_spare);
/* The daemon is stopping: answers what is in flight with an error, and closes. */
void peer_wind_down(struct peer *peer);

/* Reads no more, and closes once it has been sent all that it is owed. */
void peer_finish(struct peer *peer);
/* Writes one message, and frees it. */
void peer_send(struct peer *peer, struct json *message);
/* Whether it has stopped reading what we send. */
bool peer_is_behind(const struct peer *peer);
/* A call of its session has ended, which may let it read on or close. */
void peer_note_answer(struct peer *peer, bool made_room);

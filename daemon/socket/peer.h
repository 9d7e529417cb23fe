/* One connection to the socket: its lines, its hello, and its flow control.
 *
 * After the hello it is either a session, whose lines are MCP, or a control connection. The two
 * never mix, so nothing that an MCP client writes reaches a control method. */
#pragma once

#include "daemon/socket/control.h"

/* All the connections, and what they are connected to. */
struct peers {
    TAILQ_HEAD(, peer) all;
    struct listener *listener;
    struct sessions *sessions;
    struct control_target *control;
};

/* A listener_accepted whose context is a struct peers. With `on_spare`, it opens no session. */
void peers_accept(void *context, int fd, bool on_spare);
/* The daemon is stopping: each connection gets an error for what is in flight, and is closed. */
void peers_wind_down(struct peers *peers);

/* One connection to a forwarded port: the accepted socket, and the flow control of both directions.
 * Nothing here waits. */
#pragma once

#include <poll.h>

#include "client/forward/outbox.h"

struct link {
    uint32_t id;

    /* Private. */
    int fd;
    struct outbox *outbox;
    struct buf unwritten;
    size_t unacknowledged; /* of the bytes sent to the guest */
    size_t owed;           /* bytes written to the socket, and not yet acknowledged */
    bool client_ended;
    bool server_ended;
    bool has_hung_up; /* both directions of the socket have ended */
    bool is_closed;   /* the guest has forgotten it, or has been told to */
};

/* Takes over `fd`. */
void link_open(struct link *link, struct outbox *outbox, uint32_t id, int fd);
/* Unless the server's side has ended, the client gets a reset: what was cut short must not look
 * complete. */
void link_close(struct link *link);
bool link_is_finished(const struct link *link);

struct pollfd link_pollfd(const struct link *link);
void link_transfer(struct link *link, short revents);
/* These two take what the guest sent. They return false if that breaks the protocol. */
bool link_take_data(struct link *link, const char *data, size_t length);
bool link_take_message(struct link *link, enum message_kind kind, size_t count);

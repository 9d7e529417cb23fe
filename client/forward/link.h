/* One connection to a forwarded port: the accepted socket, and the flow control of both directions.
 * Nothing here waits. */
#pragma once

#include <poll.h>

#include "client/attach/attachment.h"
#include "client/forward/message.h"

/* What goes to the guest. Each block that is sent uses up one of the attachment's grants. */
struct outbox {
    struct attachment *attachment;
    struct buf messages; /* that carry no data, and wait for a block */
};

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
    bool is_closed; /* the guest has forgotten it, or has been told to */
};

void link_post(struct outbox *outbox, enum message_kind kind, uint32_t id, size_t count);
/* Sends the messages that wait, as far as there are grants. */
void link_flush(struct outbox *outbox);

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

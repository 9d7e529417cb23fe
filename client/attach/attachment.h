/* A call that lasts until the user ends it, and exchanges blocks of bytes with the guest.
 *
 * After attachment_open() nothing here waits: the daemon stops reading from a client that is
 * behind, so a client that waited to write could wait for ever. */
#pragma once

#include <poll.h>

#include "client/connection.h"

struct attachment {
    struct connection connection;
    unsigned grants;     /* each sandboxd/want-input adds one, and the owner takes them */
    struct json *result; /* of the call, once it has ended */

    /* Private. */
    struct buf unsent;
    bool told_of_wait;
};

#define autoattachment CLEANUP(attachment_free)

/* Takes over `params`. `hello` is a session's, and is added to. */
int attachment_open(struct attachment *attachment, struct json *hello, const char *method,
                    struct json *params, struct error *err);
void attachment_free(struct attachment *attachment);

/* Takes over `params`. */
void attachment_notify(struct attachment *attachment, const char *method, struct json *params);
void attachment_send(struct attachment *attachment, const void *data, size_t length);
/* Sends one block: `data`, and then `piped` bytes that are waiting in a pipe. */
void attachment_send_piped(struct attachment *attachment, const void *data, size_t length, int pipe,
                           size_t piped);

/* What to poll for, and what to call with the outcome. */
struct pollfd attachment_pollfd(const struct attachment *attachment);
int attachment_transfer(struct attachment *attachment, short revents, struct error *err);
/* Takes the messages that have come, up to the next block. Returns 1 with a block, which is valid
 * until the next call of this or attachment_transfer(); or else 0, or -errno. */
int attachment_next(struct attachment *attachment, struct line *block, struct error *err);

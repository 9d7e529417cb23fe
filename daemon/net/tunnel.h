/* Carries one connected socket's bytes to and from a guest, with flow control.
 *
 * Either side stops sending once TUNNEL_WINDOW of its bytes are unacknowledged, so a slow reader
 * holds up its own connection and nothing else on the sandbox's stream. pool/guest/init/tunnel.py
 * is the other end. Handlers may be called from inside tunnel_write() and tunnel_end(). */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/mem.h"

#define TUNNEL_WINDOW (256 * KIB)

struct event_base;
struct tunnel;

struct tunnel_handlers {
    /* From the socket, for the guest. The tunnel may be freed here. */
    void (*data)(void *context, const char *data, size_t length);
    /* `length` more of the guest's bytes have been written to the socket. */
    void (*acknowledge)(void *context, size_t length);
    /* The other side will send no more. */
    void (*ended)(void *context);
    /* Both directions have ended, or the connection is `broken`. The owner frees the tunnel. */
    void (*closed)(void *context, bool broken);
};

/* Takes over `fd`. */
struct tunnel *tunnel_new(struct event_base *loop, int fd, const struct tunnel_handlers *handlers,
                          void *context);
/* NULL is allowed. */
void tunnel_free(struct tunnel *tunnel);

/* Messages from the guest. These two return false if it has violated flow control. */
bool tunnel_write(struct tunnel *tunnel, const char *data, size_t length);
bool tunnel_acknowledge(struct tunnel *tunnel, int64_t length);
/* The guest will write no more. */
void tunnel_end(struct tunnel *tunnel);
bool tunnel_is_half_closed(const struct tunnel *tunnel);

#include "daemon/net/tunnel.h"

#include <sys/socket.h>

#include "proto/stream.h"

struct tunnel {
    int fd; /* the stream's */
    struct stream *stream;
    struct buf input;
    size_t unacknowledged; /* of what we sent the guest */
    size_t owed;           /* of what it sent us */
    bool guest_ended;
    bool peer_ended;
    const struct tunnel_handlers *handlers;
    void *context;
};

static void on_received(void *context)
{
    struct tunnel *tunnel = context;
    autobuf struct buf data = tunnel->input;
    tunnel->input = (struct buf){0};
    tunnel->unacknowledged += data.length;
    stream_pause(tunnel->stream, tunnel->unacknowledged >= TUNNEL_WINDOW);
    if (data.length)
        tunnel->handlers->data(tunnel->context, buf_text(&data), data.length);
}

static void on_drained(void *context)
{
    struct tunnel *tunnel = context;
    if (tunnel->guest_ended && tunnel->peer_ended) {
        tunnel->handlers->closed(tunnel->context, false);
    } else if (tunnel->guest_ended) {
        shutdown(tunnel->fd, SHUT_WR);
    } else if (tunnel->owed >= TUNNEL_WINDOW / 4) {
        tunnel->handlers->acknowledge(tunnel->context, tunnel->owed);
        tunnel->owed = 0;
    }
}

static void on_closed(void *context)
{
    struct tunnel *tunnel = context;
    tunnel->handlers->closed(tunnel->context, true);
}

static void on_ended(void *context)
{
    struct tunnel *tunnel = context;
    tunnel->peer_ended = true;
    tunnel->handlers->ended(tunnel->context);
    if (!stream_backlog(tunnel->stream))
        on_drained(tunnel);
}

struct tunnel *tunnel_new(struct event_base *loop, int fd, const struct tunnel_handlers *handlers,
                          void *context)
{
    static const struct stream_handlers stream_handlers = {
        .received = on_received, .drained = on_drained, .closed = on_closed, .ended = on_ended};
    struct tunnel *tunnel = mem_alloc(sizeof *tunnel);
    *tunnel = (struct tunnel){.fd = fd, .handlers = handlers, .context = context};
    tunnel->stream = stream_new(loop, fd, &tunnel->input, &stream_handlers, tunnel);
    return tunnel;
}

void tunnel_free(struct tunnel *tunnel)
{
    if (!tunnel)
        return;
    stream_free(tunnel->stream);
    buf_free(&tunnel->input);
    free(tunnel);
}

bool tunnel_write(struct tunnel *tunnel, const char *data, size_t length)
{
    /* The piece that fills the window may exceed it. */
    if (tunnel->guest_ended || tunnel->owed + length > 2 * TUNNEL_WINDOW)
        return false;
    tunnel->owed += length;
    buf_add(stream_output(tunnel->stream), data, length);
    stream_flush(tunnel->stream);
    if (!stream_backlog(tunnel->stream))
        on_drained(tunnel);
    return true;
}

bool tunnel_acknowledge(struct tunnel *tunnel, int64_t length)
{
    if (length < 0 || (uint64_t)length > tunnel->unacknowledged)
        return false;
    tunnel->unacknowledged -= (size_t)length;
    stream_pause(tunnel->stream, tunnel->unacknowledged >= TUNNEL_WINDOW);
    return true;
}

void tunnel_end(struct tunnel *tunnel)
{
    tunnel->guest_ended = true;
    if (!stream_backlog(tunnel->stream))
        on_drained(tunnel);
}

bool tunnel_is_half_closed(const struct tunnel *tunnel)
{
    return tunnel->guest_ended || tunnel->peer_ended;
}

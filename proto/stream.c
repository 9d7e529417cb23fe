#include "proto/stream.h"

#include <errno.h>
#include <event2/event.h>
#include <sys/socket.h>
#include <unistd.h>

#define READ_SIZE (64 * KIB)

struct stream {
    int fd;
    enum {
        STREAM_READING,
        STREAM_PAUSED,
        STREAM_ENDED,
        STREAM_CLOSED
    } state;
    bool unwritable; /* a write failed; what the other side sent before that is still read */
    struct buf *input;
    struct buf output;
    struct event *readable;
    struct event *writable;
    const struct stream_handlers *handlers;
    void *context;
};

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct stream *stream = context;
    ssize_t count = what & EV_TIMEOUT ? -EAGAIN : buf_read(stream->input, stream->fd, READ_SIZE);
    if (count > 0 || count == -EAGAIN) {
        stream->handlers->received(stream->context);
        return;
    }
    event_del(stream->readable);
    if (count == 0 && stream->handlers->ended) {
        stream->state = STREAM_ENDED;
        stream->handlers->ended(stream->context);
        return;
    }
    stream->state = STREAM_CLOSED;
    event_del(stream->writable);
    stream->handlers->closed(stream->context);
}

static void write_some(struct stream *stream)
{
    ssize_t count = stream->unwritable ? -EPIPE : buf_write(&stream->output, stream->fd);
    if (count < 0 && count != -EAGAIN) {
        shutdown(stream->fd, SHUT_WR); /* otherwise a live peer would wait for ever */
        stream->unwritable = true;
        buf_free(&stream->output);
    }
    if (stream->output.length)
        event_add(stream->writable, NULL);
}

static void on_writable(evutil_socket_t fd, short what, void *context)
{
    struct stream *stream = context;
    write_some(stream);
    if (!stream->output.length && stream->handlers->drained)
        stream->handlers->drained(stream->context);
}

struct stream *stream_new(struct event_base *loop, int fd, struct buf *input,
                          const struct stream_handlers *handlers, void *context)
{
    struct stream *stream = mem_alloc(sizeof *stream);
    *stream = (struct stream){
        .fd = fd,
        .input = input,
        .readable = event_new(loop, fd, EV_READ | EV_PERSIST, on_readable, stream),
        .writable = event_new(loop, fd, EV_WRITE, on_writable, stream),
        .handlers = handlers,
        .context = context,
    };
    evutil_make_socket_nonblocking(fd);
    event_add(stream->readable, NULL);
    return stream;
}

void stream_free(struct stream *stream)
{
    if (!stream)
        return;
    event_free(stream->readable);
    event_free(stream->writable);
    close(stream->fd);
    buf_free(&stream->output);
    free(stream);
}

int stream_fd(const struct stream *stream)
{
    return stream->fd;
}

struct buf *stream_output(struct stream *stream)
{
    return &stream->output;
}

void stream_flush(struct stream *stream)
{
    if (stream->state == STREAM_CLOSED)
        buf_free(&stream->output);
    else if (stream->output.length && !event_pending(stream->writable, EV_WRITE, NULL))
        write_some(stream);
}

void stream_send(struct stream *stream, struct json *message)
{
    json_write(&stream->output, message);
    json_free(message);
    buf_add_char(&stream->output, '\n');
    stream_flush(stream);
}

size_t stream_backlog(const struct stream *stream)
{
    return stream->output.length;
}

void stream_pause(struct stream *stream, bool paused)
{
    if (paused && stream->state == STREAM_READING) {
        stream->state = STREAM_PAUSED;
        event_del(stream->readable);
    } else if (!paused && stream->state == STREAM_PAUSED) {
        stream->state = STREAM_READING;
        event_add(stream->readable, NULL);
        /* Marked, so that held input is handed over before more is read, or an end of file. */
        event_active(stream->readable, EV_TIMEOUT, 0);
    }
}
